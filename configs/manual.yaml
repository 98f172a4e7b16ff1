# Backward: you are the oracle. The run stops and waits for the outcomes of your experiments.
# Take turns, for as many days as it takes:
#   reachlearn ask manual.h5 > answers.csv    then write inside or outside in the last column
#   reachlearn tell manual.h5 answers.csv
oracle: manual
backward:
  domain: {temperature: [150, 250], minutes: [5, 60]}
selection: {initial: 10, batch: 5}
budget: 40

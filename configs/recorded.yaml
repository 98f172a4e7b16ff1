# Forward: sets from a log of runs, with no simulator. A car brakes for an obstacle.
# recorded.csv is synthetic: 120 stops on dry and wet roads, of unequal lengths and with jittered times.
system:
  recorded: recorded.csv
  states: [gap, speed]   # the columns to use, in m and m/s
  period: 0.25           # the runs are resampled to this
forward:
  constraints: [gap >= 0]

#!/bin/sh
# A gate for CI: gate.sh CONFIG [BASELINE.h5] [OPTIONS OF reachlearn run]...
#
# It fails if a `require` of the config does. Given the result of an earlier, accepted run, it also fails if today's
# system breaks on more than MOST_RISK of that run's inner set.
set -eu
config=$1
shift
case "${1:-}" in *.h5)
    baseline="$(cd "$(dirname "$1")" && pwd)/$(basename "$1")"
    shift
    quoted=$(printf %s "$baseline" | sed "s/'/''/g")
    reachlearn run "$config" "$@" --set guarantee=none --set budget=50 --set estimator=gp \
        --set "evaluation={within: '$quoted', samples: ${SAMPLES:-1000}}" \
        --set "require=violation_risk <= ${MOST_RISK:-0.02}"
    ;;
esac
exec reachlearn run "$config" "$@"

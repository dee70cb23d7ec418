#!/usr/bin/env bash
# ./run.sh [COMMAND] [ARGUMENTS…] runs python -m analyses.COMMAND in .venv. The default is tilt_curve.
set -euo pipefail
source "$(dirname "$0")/.ci/environment.sh"
environment
[[ ${1:--} != -* ]] || set -- tilt_curve "$@"
exec python -m "analyses.$1" "${@:2}"

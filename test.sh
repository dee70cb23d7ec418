#!/usr/bin/env bash
# ./test.sh [PYTEST ARGUMENTS…] runs the tests in .venv.
set -euo pipefail
source "$(dirname "$0")/.ci/environment.sh"
environment test
cd "$root"
exec python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"

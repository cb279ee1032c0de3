#!/usr/bin/env bash
# Runs the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
cd "$root"
exec pytest --numprocesses auto --maxprocesses 8 --dist loadgroup -m "not cluster and not toolchain" "$@"

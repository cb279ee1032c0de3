#!/usr/bin/env bash
# Runs the tests. Arguments go to pytest, and `-m slow` runs the slow ones in their place.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
cd "$root"
exec pytest --numprocesses auto --maxprocesses 8 --dist loadgroup \
  -m "not (slow or cluster or toolchain)" "$@"

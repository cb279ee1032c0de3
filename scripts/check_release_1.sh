#!/usr/bin/env bash
# Builds release 1 from its commit. Checks that the files which it writes decode to the same bits
# now, and that it refuses today's files as newer.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
release=9faaf5bef51774a063555f320733ddfbc3ac7c3e
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python -m venv release
release/bin/pip install --quiet --disable-pip-version-check "git+file://$root@$release"
python "$root/scripts/compare_releases.py" "$scratch/release/bin/sz3_split"

#!/usr/bin/env bash
# Builds an earlier release from its commit. Checks that the files which it writes decode to the same
# bits now, and that it refuses today's files as newer.
#
#   scripts/check_release.sh 1|2
set -euo pipefail
source "$(dirname "$0")/environment.sh"
commits=([1]=9faaf5bef51774a063555f320733ddfbc3ac7c3e [2]=e77d8fc34a1dfac3deb12e74f7c2a20db421927f)
commit=${commits[${1:?give the number of a release}]}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python -m venv release
release/bin/pip install --quiet --disable-pip-version-check "git+file://$root@$commit" mrcfile tifffile zarr
python "$root/scripts/compare_releases.py" "$scratch/release/bin/python"

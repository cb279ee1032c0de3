#!/usr/bin/env bash
# Sets up .venv, makes a sample volume, compresses it under mpirun, restores it and verifies it.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

python "$root/scripts/sample_volume.py" sample.f32 256 256 256
show mpirun -n 4 sz3_split compress sample.f32 -d 256 256 256 -e 0.01 --mpi
show mpirun -n 2 sz3_split decompress sample.f32.szsplit -o sample.out --mpi
show sz3_split verify sample.f32.szsplit --original sample.f32
show sz3_split estimate sample.f32 -d 256 256 256 -e 0.01

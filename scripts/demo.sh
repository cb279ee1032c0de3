#!/usr/bin/env bash
# Makes a sample volume, compresses it under mpirun, decompresses it and verifies it.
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
show mpirun -n 4 sz3_split compress -i sample.f32 -o sample.szsplit -d 256 256 256 -e 0.01 \
  --mpi --threads 2
show mpirun -n 2 sz3_split decompress -i sample.szsplit -o sample.out --mpi
show sz3_split verify -i sample.szsplit --original sample.f32
show sz3_split estimate -i sample.f32 -d 256 256 256 -e 0.01

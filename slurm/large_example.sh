#!/usr/bin/env bash
# Submits the large example: 10240 x 7680 x 1536 float64 (966 GB), on all the cores of 8 nodes.
# Its planes are so wide that only a small depth keeps the rows whole, and so the reads long.
#
#   slurm/large_example.sh INPUT OUTPUT BOUND [SBATCH OPTIONS, such as --partition and --account]
set -euo pipefail
if (($# < 3)); then
  echo "usage: $0 INPUT OUTPUT BOUND [SBATCH OPTIONS]" >&2
  exit 2
fi

exec sbatch --nodes=8 --mem-per-cpu=512M --time=1:00:00 "${@:4}" "$(sz3_split config --sbatch)" \
  compress "$1" -o "$2" -e "$3" -d 10240 7680 1536 --data_type float64 --depth 4 \
  --compressor spline --verify

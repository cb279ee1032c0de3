#!/usr/bin/env bash
# Submits the large example: 10240 x 7680 x 1536 float64 (966 GB) on 8 nodes of 32 ranks, in layers
# of depth 4, with 32 ranks that read and write.
#
#   slurm/large_example.sh INPUT OUTPUT BOUND [SBATCH OPTIONS, such as --partition and --account]
set -euo pipefail
if (($# < 3)); then
  echo "usage: $0 INPUT OUTPUT BOUND [SBATCH OPTIONS]" >&2
  exit 2
fi

exec sbatch --nodes=8 --ntasks-per-node=32 --mem-per-cpu=512M --time=1:00:00 "${@:4}" \
  "$(dirname "$0")/sz3_split.sbatch" compress -i "$1" -o "$2" -e "$3" \
  -d 10240 7680 1536 --data_type float64 --mode layer --depth 4 --threads 32

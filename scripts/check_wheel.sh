#!/usr/bin/env bash
# Checks the sz3_split that is on the PATH, away from the checkout: the command, the C library and
# the HDF5 filter. It needs only a C compiler and what the wheel itself depends on.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python "$root/scripts/sample_volume.py" sample.f32 64 64 64
sz3_split compress -i sample.f32 -o sample.szsplit -d 64 64 64 -e 0.01 --compressor spline --verify

read -ra flags < <(sz3_split config --cflags --libs)
cc "$root/tests/core/c/calls.c" "${flags[@]}" -lm -pthread -o calls
./calls threads
test -f "$(sz3_split config --fortran-source)"
test -f "$(sz3_split config --sbatch)"

python - <<'END'
import h5py, numpy, sz3_split.hdf5
values = numpy.fromfile("sample.f32", "f4").reshape(64, 64, 64)
with h5py.File("sample.h5", "w") as file:
    file.create_dataset("v", data=values, **sz3_split.hdf5.Filter(error_bound=0.01))
END
HDF5_PLUGIN_PATH=$(sz3_split config --plugin-path) python - <<'END'
import h5py, numpy
errors = h5py.File("sample.h5")["v"][...].ravel() - numpy.fromfile("sample.f32", "f4")
assert 0 < abs(errors).max() <= 0.01
END

#!/usr/bin/env bash
# Installs a wheel beside the oldest releases that pyproject.toml allows, or the newest, and runs the
# tests that lean most on other libraries.
#
#   scripts/check_dependencies.sh oldest|newest PYTHON WHEEL
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tests=(
  tests/container/test_golden.py::test_{decoding_on_the_cpu,chunked_stores}
  tests/formats/test_{fits,images,skeleton_variables,zarr_stores}.py
  tests/integrations/test_{hdf5_filter,xarray_backend,xarray_objects,zarr_codecs}.py
  tests/storage/test_remote.py
  tests/test_docs.py::test_examples\[{python,zarr}.md-python]
  tests/views/test_views.py::test_plot_draws_any_volume
)
if [[ $1 == oldest ]]; then
  grep -oP '"\K[\w-]+>=[\d.]+' "$root/pyproject.toml" | sed 's/>=/==/' >"$scratch/floors"
  # Old libraries use what the newest of their own dependencies have deprecated.
  tests+=(tests/legacy -W ignore::DeprecationWarning)
else
  touch "$scratch/floors"
  # The newest Python has no pysz.
  tests+=(-k "not sz3")
fi
"$2" -m venv "$scratch/venv"
export PATH=$scratch/venv/bin:$PATH
# The newest Python may have to compile h5py. That is quicker without optimising, and must not be
# cached, since it is tied to one copy of HDF5.
CFLAGS=-O0 pip install --quiet --disable-pip-version-check --no-cache-dir \
  --constraint "$scratch/floors" "$3[mpich,test]"
python --version
pip freeze | xargs

cd "$root"
pytest -q -p no:cacheprovider -m "not slow" "${tests[@]}"

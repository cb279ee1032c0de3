# Sourced by the other scripts. Makes .venv with the project and all it needs, and enters it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${SZ3_SPLIT_VENV:-$root/.venv}

# Python files are used in place; anything else that changes needs a new install.
wanted=$(find "$root"/pyproject.toml "$root"/sz3_split/core -type f ! -name '*.py*' -print0 -o -name '*.toml' -print0 |
  sort -z | xargs -0 cat | cksum)
if [[ ! -f $venv/installed || $(<"$venv/installed") != "$wanted" ]]; then
  echo "Installing sz3_split into $venv, which takes a few minutes" >&2
  [[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --editable "${root}[mpich,dev]"
  echo "$wanted" >"$venv/installed"
fi
export PATH=$venv/bin:$PATH
# The benchmarks and the fault campaign use tests/support and sample_volume.py.
export PYTHONPATH=$root/tests:$root/scripts
# Hundreds of processes start, and each would compile the package where Python writes no bytecode.
python -m compileall -q "$root/sz3_split"

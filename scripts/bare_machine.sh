#!/usr/bin/env bash
# Runs a command as on a fresh Debian that has only Python and a compiler: no other program is on
# its PATH, so there is no make, cmake, pkg-config, git or MPI.
set -euo pipefail
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT

mapfile -t packages < <(dpkg-query --show --showformat '${Essential} ${Package}\n' | sed -n 's/^yes //p')
dpkg --listfiles "${packages[@]}" gcc g++ binutils | grep -E '^(/usr)?/s?bin/.' |
  xargs ln --symbolic --force --target-directory "$programs" /usr/bin/{cc,c++}
PYTHON=$(python3 -c 'import sys; print(sys.executable)') PATH=$programs "$@"

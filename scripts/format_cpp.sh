#!/usr/bin/env bash
# Formats the C, C++ and HIP sources. With --check, it shows what would change instead, and fails.
set -euo pipefail
cd "$(dirname "$0")/.."
status=0
while IFS= read -r -d '' file; do
  # clang-format does not know the ending .hip.
  formatted=$(clang-format --assume-filename=x.cpp <"$file")
  [[ $formatted == "$(<"$file")" ]] && continue
  if [[ ${1:-} == --check ]]; then
    diff -u "$file" - <<<"$formatted" || status=1
  else
    printf '%s\n' "$formatted" >"$file"
  fi
done < <(git ls-files -z --cached --others --exclude-standard '*.[ch]' '*.[ch]pp' '*.hip')
exit $status

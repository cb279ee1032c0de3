#!/usr/bin/env bash
# Feeds damaged streams to the spline and rANS decoders under ASan and UBSan, with no checksum in the
# way. Arguments: how many streams to start from (default 400), and the seed (default 1).
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT

flags=(-std=c++17 -Og -g1 -ffp-contract=off -Wno-psabi -I"$root/sz3_split/core"
  -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
# SZ3_SPLIT_ISA=portable picks the other build, as it does for the product.
if [[ ${SZ3_SPLIT_ISA:-avx2} == avx2 ]] && grep -qw avx2 /proc/cpuinfo; then
  flags+=(-mavx2 -mpopcnt)
fi

builds=()
for source in "$root"/sz3_split/core/{spline/cpu/encode,spline/cpu/decode,rans/cpu/rans}.cpp "$root/scripts/faults/fuzz_decoders.cpp"; do
  "${CXX:-c++}" "${flags[@]}" -c "$source" -o "$build/$(basename "$source").o" &
  builds+=($!)
done
for id in "${builds[@]}"; do wait "$id"; done
"${CXX:-c++}" "${flags[@]}" "$build"/*.o -o "$build/fuzz"
"$build/fuzz" "${1:-400}" "${2:-1}"

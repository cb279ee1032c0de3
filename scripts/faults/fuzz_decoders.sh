#!/usr/bin/env bash
# Feeds forged frames and damaged rANS streams to the C library under ASan and UBSan.
# Arguments: how many arrays to start from (default 600), and the seed (default 1).
# It needs xxhash.h, from libxxhash-dev. Set BUILD to a folder to keep the build for the next run.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
core=$root/sz3_split/core
build=${BUILD:-$(mktemp -d)}
[[ ${BUILD:-} ]] || trap 'rm -rf "$build"' EXIT

# Sanitizers make compiling slow, so this builds one instruction set, where CMake builds three.
isa=${SZ3_SPLIT_ISA:-$(grep -ow -m 1 avx2 /proc/cpuinfo || echo portable)}
flags=(-std=c++17 -Og -g1 -ffp-contract=off -Wno-psabi -I"$core" -I"$core/include" -MMD
  -DISA="$isa" -DSZ3_SPLIT_SANITIZED -DSZ3_SPLIT_VERSION_TEXT=__DATE__
  -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
case $isa in
  avx2) flags+=(-mavx2 -mpopcnt) ;;
  avx512) flags+=(-march=native) ;;
esac

cd "$root"
sources=(sz3_split/core/{api/public.cpp,hdf5/parameters.cpp,{common,frame,tile,*/cpu}/*.cpp} scripts/faults/fuzz_decoders.cpp)
make -s -j "$(nproc)" -f - <<END
objects := \$(patsubst %.cpp,$build/$isa/%.o,${sources[*]})
$build/$isa/fuzz: \$(objects) ; \$(CXX) ${flags[*]} \$^ -o \$@
$build/$isa/%.o: %.cpp ; mkdir -p \$(@D) && \$(CXX) ${flags[*]} -c \$< -o \$@
-include \$(objects:.o=.d)
END
shopt -s nullglob
"$build/$isa/fuzz" "${1:-600}" "${2:-1}" tests/golden/frames/*.frame

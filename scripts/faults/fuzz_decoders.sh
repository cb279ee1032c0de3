#!/usr/bin/env bash
# Feeds forged frames and damaged rANS streams to the core under ASan and UBSan, on every
# instruction set that this processor has.
# Arguments: how many arrays to start from (default 600), and the seed (default 1).
# It needs xxhash.h, from libxxhash-dev. Set BUILD to a folder to keep the build for the next run.
set -euo pipefail
source "$(dirname "$0")/../environment.sh"
build=${BUILD:-$(mktemp -d)}
[[ ${BUILD:-} ]] || trap 'rm -rf "$build"' EXIT
cd "$root/sz3_split/core"

flags=(-std=c++17 -pthread -Og -g1 -ffp-contract=off -Wno-psabi -I. -Iinclude -MMD
  -DSZ3_SPLIT_SANITIZED -DSZ3_SPLIT_VERSION_TEXT=__DATE__
  -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
stages=(api/public.cpp hdf5/parameters.cpp {common,device,exact,frame,tile}/*.cpp)
kernels=(*/cpu/*.cpp)
# Forced inlining is very slow under the sanitizers. Without it, each object must keep its inline
# functions to itself, since those of one name differ between the instruction sets.
own="-Dalways_inline= -fno-weak -w"
# Each then also has its own record of a class's type, which the vptr check takes for another type.
flags+=(-fno-sanitize=vptr)
sets=portable
[[ $(uname -m) != x86_64 ]] || sets+=" avx2 avx512"

make -s -j "$(nproc)" -f - <<END
avx2 := -mavx2 -mpopcnt
avx512 := \$(avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi2
compile = mkdir -p \$(@D) && \$(CXX) ${flags[*]} -c \$< -o \$@
objects := $build/fuzz.o \$(patsubst %.cpp,$build/%.o,${stages[*]})
objects += \$(foreach set,$sets,\$(patsubst %.cpp,$build/\$(set)/%.o,${kernels[*]}))
$build/fuzz: \$(objects) ; \$(CXX) ${flags[*]} \$^ -o \$@
$build/fuzz.o: $root/scripts/faults/fuzz_decoders.cpp ; \$(compile)
$build/%.o: %.cpp ; \$(compile)
\$(foreach set,$sets,\$(eval $build/\$(set)/%.o: %.cpp ; \$\$(compile) $own -DISA=\$(set) \$(\$(set))))
-include \$(objects:.o=.d)
END
python "$root/scripts/faults/old_frames.py" "$build/old"
"$build/fuzz" "${1:-600}" "${2:-1}" "$root"/tests/golden/frames/*.frame "$build"/old/*.frame

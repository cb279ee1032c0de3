"""Compile every GPU source the way the product does, and fail if any does not. It needs no GPU.

NVIDIA targets need NVRTC: pip install cuda-pathfinder nvidia-cuda-nvrtc
AMD targets need hipRTC, from ROCm or from conda-forge's hip-runtime-amd and rocm-device-libs, with
ROCM_PATH set to the folder that holds its lib/.
"""

import argparse
import itertools
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from sz3_split.errors import DeviceError
from sz3_split.gpu.compiler import SOURCES, _nvrtc, compile_program

TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx1030", "sm_75", "sm_90"]


# Those of sweeps.hip and measures.hip are one of each kind and width.
ELEMENTS = {
    **dict.fromkeys(
        ("sweeps", "measures"),
        ("float", "double", "Float16", "Bfloat16", "i8", "u16", "i32", "u64"),
    ),
    "spline_differences": ("float", "double"),
    **dict.fromkeys(("spline_encode", "spline_decode"), ("float", "double", "i32", "i64")),
}


def pairs(
    targets: list[str], shares_types: bool, most_types: int | None = None
) -> Iterator[tuple[str, str]]:
    """Programs with their targets. Every source meets every target, and every type some target."""
    for path in sorted(SOURCES.rglob("*.hip")):
        elements = ELEMENTS.get(path.stem, [""])[:most_types]
        programs = [f"{path.stem}.{element}".rstrip(".") for element in elements]
        if shares_types:
            for turn in range(max(len(programs), len(targets))):
                yield programs[turn % len(programs)], targets[turn % len(targets)]
        else:
            yield from itertools.product(programs, targets)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", default=TARGETS, help=f"default: {' '.join(TARGETS)}")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the machine code here")
    parser.add_argument(
        "--share-types", action="store_true", help="compile each type for only one of the targets"
    )
    parser.add_argument("--types", type=int, metavar="N", help="compile only the first N types")
    arguments = parser.parse_args()

    failures = 0
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = {
            f"{program}.{target}": pool.submit(compile_program, program, target)
            for program, target in pairs(arguments.targets, arguments.share_types, arguments.types)
        }
        for name, job in jobs.items():
            try:
                code = job.result()
            except DeviceError as error:
                print(f"{name}: {error}", file=sys.stderr)
                failures += 1
                continue
            print(f"{name}: {len(code)} bytes")
            if arguments.keep:
                arguments.keep.mkdir(parents=True, exist_ok=True)
                (arguments.keep / name).write_bytes(code)
    if not all(target.startswith("gfx") for target in arguments.targets):
        print("NVRTC {}.{}".format(*_nvrtc().version()))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

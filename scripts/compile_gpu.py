"""Compile every GPU source the way the product does, and fail if any does not. It needs no GPU.

NVIDIA targets need NVRTC: pip install cuda-pathfinder nvidia-cuda-nvrtc
AMD targets need hipRTC, from ROCm or from conda-forge's hip-runtime-amd and rocm-device-libs, with
ROCM_PATH set to the folder that holds its lib/.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from sz3_split.errors import DeviceError
from sz3_split.gpu.compiler import SOURCES, compile_program

TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx1030", "sm_75", "sm_90"]


# Those of sweeps.hip and measures.hip are one of each kind and width.
ELEMENTS = {
    **dict.fromkeys(
        ("sweeps", "measures"),
        ("float", "double", "Float16", "Bfloat16", "i8", "u16", "i32", "u64"),
    ),
    **dict.fromkeys(
        ("spline_encode", "spline_decode", "spline_decode_1"), ("float", "double", "i32", "i64")
    ),
}


def programs() -> list[str]:
    return [
        f"{path.stem}.{element}".rstrip(".")
        for path in sorted(SOURCES.rglob("*.hip"))
        for element in ELEMENTS.get(path.stem, [""])
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", default=TARGETS, help=f"default: {' '.join(TARGETS)}")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the machine code here")
    arguments = parser.parse_args()

    failures = 0
    with ProcessPoolExecutor() as pool:
        jobs = {
            f"{program}.{target}": pool.submit(compile_program, program, target)
            for target in arguments.targets
            for program in programs()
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
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

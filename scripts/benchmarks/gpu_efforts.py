"""Times `encode` and `decode` on the card at each effort, beside cuSZp. It needs CuPy.

cuSZp is version 3, in its 3D outlier mode. Build its shared library elsewhere, and give the path.
The arrays and the timer are those of gpu_frames.py.
"""

import argparse
import ctypes

import cupy
from gpu_frames import RELATIVE_BOUND, SHAPES, seconds, turbulence

import sz3_split


class Dimensions(ctypes.Structure):
    _fields_ = tuple((axis, ctypes.c_uint) for axis in "xyz")


def time_cuszp(library, values, bound, out):
    """The compressed bytes, and the seconds each way."""
    three_axes, float32, outlier_mode = 3, 0, 2
    coded, size = cupy.empty(values.nbytes, "u1"), ctypes.c_size_t()
    rest = ctypes.c_float(bound), three_axes, Dimensions(*values.shape[::-1]), float32, outlier_mode

    def call(function, array, coded_size):
        addresses = (ctypes.c_void_p(one.data.ptr) for one in (array, coded))
        function(*addresses, ctypes.c_size_t(array.size), coded_size, *rest, None)

    there = seconds(lambda: call(library.cuSZp_compress, values, ctypes.byref(size)))
    back = seconds(lambda: call(library.cuSZp_decompress, out, size))
    return size.value, there, back


def time_spline(effort, values, bound, out):
    keywords = {"error_bound": bound, "effort": effort}
    frame = sz3_split.encode(values, **keywords)
    if values.nbytes <= 128 << 20:
        assert frame.get().tobytes() == sz3_split.encode(values.get(), **keywords)
    there = seconds(lambda: sz3_split.encode(values, **keywords))
    return frame.size, there, seconds(lambda: sz3_split.decode(frame, out))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuszp", required=True, help="the path of libcuSZp.so")
    parser.add_argument("--mib", type=int, nargs="+", choices=SHAPES, default=[1024, 128, 16])
    parser.add_argument("--efforts", nargs="+", default=["fast", "default"])
    options = parser.parse_args()

    library = ctypes.CDLL(options.cuszp)
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    print("| MiB | Bound | Codec | Ratio | GB/s | Over cuSZp's speed |\n" + "|---" * 6 + "|")
    for mib in options.mib:
        values, usual_bound = turbulence(mib)
        for relative in (1e-2, 1e-3):
            bound, found = usual_bound * relative / RELATIVE_BOUND, {}
            for name in ("cuSZp", *options.efforts):
                out = cupy.zeros_like(values)
                if name == "cuSZp":
                    found[name] = time_cuszp(library, values, bound, out)
                else:
                    found[name] = time_spline(name, values, bound, out)
                # cuSZp rounds in float32, and so may pass its bound by a little.
                assert abs(values - out).max() <= bound * (1.001 if name == "cuSZp" else 1)
            for name, (size, *times) in found.items():
                speeds = " / ".join(f"{values.nbytes / each / 1e9:.0f}" for each in times)
                pairs = zip(found["cuSZp"][1:], times, strict=True)
                shares = " / ".join(f"{theirs / own:.2f}" for theirs, own in pairs)
                cells = mib, f"{relative:.0e}", name, f"{values.nbytes / size:.1f}", speeds, shares
                print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()

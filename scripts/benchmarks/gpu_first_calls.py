"""Times the first `encode` and `decode` of a process, with no kernel in the cache and with all.

Each case has a process and an empty cache of its own. The time leaves out CuPy's own start.
"""

import argparse
import os
import subprocess
import sys
import tempfile

PROGRAM = """
import sys, time, cupy, numpy, sz3_split
z, y, x = numpy.indices((64, 128, 128))
values = 1000 * (2 + numpy.sin(x / 5) * numpy.cos(y / 7 + z / 3))
if sys.argv[2] == "holes":
    values[:, :40] = 0
values = cupy.asarray(values.astype(sys.argv[1]))
start = time.perf_counter()
frame = sz3_split.encode(values, error_bound=2)
middle = time.perf_counter()
sz3_split.decode(frame)
print(f"{middle - start:.2f} / {time.perf_counter() - middle:.2f}")
"""


def seconds_of(processes, arguments, cache):
    """Those of the slowest among so many processes that start together."""
    command = [sys.executable, "-c", PROGRAM, *arguments]
    keywords = {"env": os.environ | {"SZ3_SPLIT_CACHE": cache}, "stdout": subprocess.PIPE}
    started = [subprocess.Popen(command, text=True, **keywords) for _ in range(processes)]
    lines = [process.communicate()[0].strip() for process in started]
    return max(lines, key=lambda line: sum(map(float, line.split("/"))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--types", nargs="+", default=["float32", "float64", "uint16"])
    parser.add_argument("--processes", type=int, default=16, help="for the last case")
    options = parser.parse_args()
    print("| Type | Values | Processes | Seconds, with an empty cache | With a full one |")
    print("|---" * 5 + "|")
    cases = [(dtype, "plain", 1) for dtype in options.types]
    cases += [(options.types[-1], "holes", 1), (options.types[0], "plain", options.processes)]
    for *arguments, processes in cases:
        with tempfile.TemporaryDirectory() as cache:
            times = [seconds_of(count, arguments, cache) for count in (processes, 1)]
        print("| " + " | ".join([*arguments, str(processes), *times]) + " |", flush=True)


if __name__ == "__main__":
    main()

"""The baseline for whole commands: one process reads a layer, calls pysz and writes the result.

bare_loop.py compress|decompress INPUT OUTPUT X Y Z BOUND, for float32 at depth 32.
"""

import os
import sys

import numpy as np
from pysz import sz, szConfig

DEPTH = 32


def compress_layer(layer, bound):
    config = szConfig()
    config.absErrorBound = bound
    return sz.compress(layer, config)[0]


def size(values, bound, depth=DEPTH):
    """Of the file that the loop would write. pysz takes no integers narrower than int32."""
    if values.dtype.kind != "f":
        values = values.astype(np.int32)
    layers = (values[top : top + depth] for top in range(0, len(values), depth))
    return sum(8 + compress_layer(layer, bound).size for layer in layers)


def main(direction, source, target, x, y, z, bound):
    with open(source, "rb") as reading, open(target, "wb") as writing:
        for top in range(0, int(z), DEPTH):
            shape = (min(DEPTH, int(z) - top), int(y), int(x))
            if direction == "compress":
                layer = np.fromfile(reading, np.float32, np.prod(shape)).reshape(shape)
                stream = compress_layer(layer, float(bound))
                writing.write(stream.size.to_bytes(8, "little"))
                writing.write(stream.data)
            else:
                stream = np.fromfile(reading, np.uint8, int.from_bytes(reading.read(8), "little"))
                writing.write(sz.decompress(stream, np.float32, shape)[0].data)
        if direction == "compress":
            writing.flush()
            os.fsync(writing.fileno())


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Writes a synthetic temperature field as raw float32: sample_volume.py FILE X Y Z."""

import argparse

import numpy as np

WAVES = 96


def planes(shape, seed=0):
    """Each plane in turn. The amplitudes fall with frequency as they do in turbulence."""
    random = np.random.default_rng(seed)
    frequencies = np.geomspace(0.01, 0.6, WAVES)
    amplitudes = 0.06 / frequencies
    z, y, x = (
        np.cos(np.outer(np.arange(length), frequencies * random.normal(size=WAVES) / 2) + phases)
        for length, phases in zip(shape, random.uniform(0, 7, (3, WAVES)), strict=True)
    )
    for weights in z * amplitudes:
        yield (280 + (y * weights) @ x.T).astype(np.float32)


def write(path, shape):
    with open(path, "wb") as file:
        for plane in planes(shape):
            plane.tofile(file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("dimensions", type=int, nargs=3)
    options = parser.parse_args()
    write(options.file, options.dimensions[::-1])

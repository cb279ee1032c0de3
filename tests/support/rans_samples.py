"""Arrays that reach every case of the rANS format."""

import numpy as np

SEGMENT = 1 << 16
CHUNK = 1 << 20


def skewed(size, mean=3.0, seed=0):
    return np.random.default_rng(seed).geometric(1 / mean, size).astype(np.uint8)


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def gaussian(size, dtype, seed=0):
    return np.random.default_rng(seed).standard_normal(size).astype(dtype)


def hard_arrays():
    """Small enough for the emulated GPU: the long ones are mostly constant."""
    lengths = [0, 1, 2, 3, 127, 128, 129, 200, 511, 512, 513, 1023, 4097, 16385]
    lone = np.zeros(SEGMENT, np.uint8)
    lone[-1] = 255
    rare = np.zeros(3 * SEGMENT, np.uint8)
    rare[1000:3040] = np.arange(2040) % 255 + 1
    # The noise follows a table made for other bytes, so its run outgrows its room.
    kinds = [skewed(SEGMENT), np.full(SEGMENT, 7, np.uint8), noise(3001)]
    chunks = np.zeros(CHUNK + 9 * SEGMENT + 2, np.uint16)
    chunks[CHUNK - 900 : CHUNK + 900] = skewed(1800) * np.uint16(259)
    specials = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, 5e-324, 1e-42, 1.0] * 80)
    return [
        *(skewed(length) for length in lengths),
        *(np.full(length, 9, np.uint8) for length in (1, 2, 3, SEGMENT + 1, SEGMENT + 3)),
        *(noise(length) for length in (255, 20001)),
        *(gaussian(length, dtype) for dtype in ("f2", "f4", "f8") for length in (1, 8195)),
        *(skewed(3001, 40).astype(dtype) * 771 for dtype in ("u2", "i4", "u8")),
        -skewed(2000).astype(np.int64),
        lone,
        rare,
        np.concatenate(kinds),
        chunks,
        skewed(20000, 60),
        specials,
        specials.astype(np.float32),
        gaussian(1200, "f4").view(np.complex64).reshape(20, 30),
        skewed(3000).reshape(3, 10, 100) > 3,
        np.array(2.5),
        np.empty((4, 0, 5), np.float32),
    ]


def random_array(rng, longest):
    """Pieces of unlike entropy, in each byte plane."""
    dtype = np.dtype(rng.choice(["u1", "u1", "i2", "u4", "i8", "f2", "f4", "f8"]))
    length = int(longest ** rng.uniform(0.5, 1))
    planes = np.empty((length, dtype.itemsize), np.uint8)
    for plane in planes.T:
        for piece in np.split(plane, np.sort(rng.integers(0, length, rng.integers(3)))):
            mean = rng.choice([1, 1.001, 1.2, 4, 50, 150, 1e5])
            piece[:] = rng.geometric(1 / mean, piece.size) + rng.integers(256)
    return planes.reshape(-1).view(dtype)


def damaged_copies(stream, rng, flips):
    """Cuts, an extension, and flipped bits near both ends, where the sizes and the table lie."""
    yield from (stream[:size] for size in (0, 7, 16, 18, 21, stream.size - 2, stream.size - 1))
    yield np.append(stream, np.zeros(2, np.uint8))
    ends = np.r_[: min(40, stream.size), max(0, stream.size - 40) : stream.size]
    for position in [*rng.choice(ends, flips), *rng.integers(0, stream.size, flips // 2)]:
        copy = stream.copy()
        copy[position] ^= 1 << rng.integers(8)
        yield copy


def same(a, b):
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())

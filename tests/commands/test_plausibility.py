"""A raw file of int32 is refused without its type, and one of float32 is not."""

import numpy as np
import pytest

import sz3_split

from support import smooth

RANDOM, FIELD = np.random.default_rng(0), smooth((40, 50, 60), np.float64)


def sparse(values):
    rare = np.zeros_like(values)
    rare[17, 3:8, 3:33] = values[17, 3:8, 3:33]
    return rare


def compress(values, **keywords):
    values.tofile("in")
    return sz3_split.compress("in", "c", shape=values.shape, compressor="spline", **keywords)


INTEGERS = {
    "counts": FIELD,
    "to 120 million": FIELD * 1e6,
    "of both signs": (FIELD - 60) * 3e6,
    "small and negative": -1 - FIELD,
    "large and negative": -1 - FIELD * 1e6,
    "with markers": np.where(FIELD > 90, 2**31 - 1, np.where(FIELD < 30, -(2**31), FIELD)),
    "sparse": sparse(FIELD),
    "of the whole range": RANDOM.integers(-(2**31), 2**31, FIELD.shape),
}
LARGE_INTEGERS = {"to a billion": FIELD * 8e6, "positive": RANDOM.integers(0, 15e8, FIELD.shape)}
FLOATS = {
    "a field": FIELD,
    "negative": -FIELD * 1e3,
    "of both signs": FIELD / 100 - 0.6,
    "huge": FIELD * 1e30,
    "sparse": sparse(FIELD),
    "zeros and a marker": np.where(FIELD > 60, -1e30, 0),
    "zeros and NaN": np.where(FIELD > 60, -np.nan, 0),
    "a wave with tails": 1e6 * np.exp(-FIELD) * np.sin(FIELD),
}


@pytest.mark.parametrize("name", INTEGERS | LARGE_INTEGERS)
def test_integers_are_refused_and_the_advice_works(name):
    values = (INTEGERS | LARGE_INTEGERS)[name].astype(np.int32)
    for mode in ["abs", "rel"] if name in INTEGERS else ["abs"]:
        with pytest.raises(sz3_split.UsageError, match="give `dtype`"):
            compress(values, error_bound=2 if mode == "abs" else 1e-3, error_mode=mode)
    compress(values, error_bound=2, dtype="int32")
    assert np.abs(sz3_split.decompress("c").astype(np.int64) - values).max() <= 2


@pytest.mark.parametrize("name", FLOATS)
def test_floats_are_taken(name):
    assert compress(FLOATS[name].astype(np.float32), error_bound=2).dtype == "float32"


def test_tiny_floats_are_taken_with_a_bound_of_their_size():
    assert compress((FIELD * 1e-32).astype(np.float32), error_bound=1e-34).dtype == "float32"

"""No value leaves the range of the original's values, with any codec, bound or way of reading."""

import numpy as np
import pytest

import sz3_split

from support import CODECS, LOSSY, bound_for, stretched

FIELD = stretched((10, 40, 50))
RAIN = np.maximum(FIELD - 70, 0) ** 2 * 1e-7
FIELDS = {
    "rain": RAIN.astype("f4"),
    "rain in float64": RAIN,
    "fraction": np.clip(FIELD / 40 - 1, 0, 1).astype("f4"),
    "fraction with holes": np.where(FIELD > 105, np.nan, np.clip(FIELD / 40 - 1, 0, 1)),
    "counts": np.clip(FIELD * 9 - 400, 3, 500).astype("i2"),
}


def assert_in_range(values, **keywords):
    sz3_split.compress(values, "c", depth=4, **keywords)
    with sz3_split.open("c") as array:
        for found in (sz3_split.decompress("c"), array[...]):
            assert np.nanmin(values) <= np.nanmin(found)
            assert np.nanmax(found) <= np.nanmax(values)


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.parametrize("compressor", CODECS)
def test_at_tight_and_loose_bounds(compressor, name):
    for share in (1e-3, 0.1, 5):
        assert_in_range(FIELDS[name], **bound_for(compressor, share * np.nanmax(FIELDS[name])))


@pytest.mark.parametrize(("mode", "bound"), [("rel", 0.05), ("pwrel", 0.3), ("psnr", 25)])
@pytest.mark.parametrize("compressor", LOSSY)
def test_in_every_error_mode(compressor, mode, bound):
    for values in FIELDS.values():
        assert_in_range(values, compressor=compressor, error_mode=mode, error_bound=bound)

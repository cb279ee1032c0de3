"""A GeoTIFF declares its missing value in a tag."""

import numpy as np
import pytest
import tifffile

import sz3_split

from support import smooth

GDAL_NODATA = 42113


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(("dtype", "text"), [("f4", "-9999"), ("f4", "50.5"), ("i2", "50")])
def test_the_same_pixels_are_missing(dtype, text, compression):
    values, fill = smooth((40, 50)).astype(dtype), float(text)
    values[:9, :9], values[30, 30] = fill, fill - 1
    tags = [(GDAL_NODATA, "s", 0, text, True)]
    tifffile.imwrite("in.tif", values, compression=compression, extratags=tags)
    sz3_split.compress("in.tif", "c", error_bound=3, compressor="spline", verify=True)
    sz3_split.decompress("c", "out.tif")
    found = tifffile.imread("out.tif")
    assert np.array_equal(found == fill, values == fill)
    assert 0 < np.abs(found - values).max() <= 3
    assert sz3_split.verify("c", "in.tif")

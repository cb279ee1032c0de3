"""What a GeoTIFF has beyond TIFF: a missing value, a scale, a mask and a layout."""

import numpy as np
import pytest
import tifffile

import sz3_split

from support import programs, read, smooth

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


def translate(source, target, *options):
    programs.output_of("gdal_translate", "-q", *options, source, target)


def by_gdal(path, band="1"):
    """The band's values, after its scale and offset."""
    translate(path, "band.tif", "-b", band, "-unscale", "-ot", "Float64")
    return tifffile.imread("band.tif")


@pytest.mark.parametrize(("scale", "error"), [(10, 20), (0.5, 12.5)])
def test_the_bound_holds_with_and_without_gdals_scale(scale, error):
    tifffile.imwrite("plain.tif", np.random.default_rng(0).integers(0, 999, (40, 50), "i2"))
    translate("plain.tif", "in.tif", "-a_scale", str(scale), "-a_offset", "7")
    sz3_split.compress("in.tif", "c", error_bound=25)
    sz3_split.decompress("c", "out.tif")
    assert np.abs(by_gdal("out.tif") - by_gdal("in.tif")).max() == error


def test_a_cloud_optimized_file_keeps_its_mask_and_claims_no_lost_layout():
    values = smooth((300, 280))
    bands = np.stack([values, (values > 50) * 255])
    tifffile.imwrite("plain.tif", bands, planarconfig="separate", metadata=None)
    options = ["-of", "COG", "-co", "BLOCKSIZE=128", "-co", "COMPRESS=DEFLATE"]
    translate("plain.tif", "in.tif", "-b", "1", "-mask", "2", *options)
    sz3_split.compress("in.tif", "c", error_bound=2, verify=True)
    sz3_split.decompress("c", "out.tif")
    assert 0 < np.abs(by_gdal("out.tif") - values).max() <= 2
    assert np.array_equal(by_gdal("out.tif", "mask"), (values > 50) * 255)
    assert b"KNOWN_INCOMPATIBLE_EDITION=NO" in read("in.tif")
    assert b"KNOWN_INCOMPATIBLE_EDITION=YES\n" in read("out.tif")

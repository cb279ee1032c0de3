"""FITS files, judged by astropy and fitsverify."""

import os
import warnings
from pathlib import Path

import astropy
import numpy as np
import pytest
from astropy.io import fits

import sz3_split

from support import assert_promises, harness, read, same_bits, smooth
from support.programs import attempt, output_of

IMAGE, CUBE = smooth((90, 111)), smooth((7, 40, 51), "f8", seed=1)
SAMPLES = sorted((Path(astropy.__file__).parent / "io/fits/tests/data").glob("*.fits"))


def write_observation(path="in.fits"):
    scaled = fits.ImageHDU((IMAGE * 200).astype("i2"), name="FLUX")
    scaled.data[::9, 3] = -32768
    scaled.header.update(BSCALE=0.001, BZERO=50.0, BLANK=-32768, BUNIT="Jy")
    table = fits.BinTableHDU.from_columns([fits.Column("t", "D", array=np.arange(3000.0) ** 0.5)])
    primary = fits.PrimaryHDU()
    primary.header["OBSERVER"] = "nobody", "a comment"
    units = [primary, table, scaled, fits.ImageHDU(np.where(CUBE > 70, np.nan, CUBE), name="CUBE")]
    units += [fits.ImageHDU(IMAGE + n, name="SCI", ver=n) for n in (1, 2)]
    units += [fits.ImageHDU(IMAGE.astype("u2"), name="DQ"), fits.CompImageHDU(IMAGE, name="SMALL")]
    fits.HDUList(units).writeto(path, checksum=True)


def units_of(path):
    """The cards and the data's bytes of each."""
    data = read(path)
    with fits.open(path, disable_image_compression=True) as file:
        places = [unit.fileinfo() for unit in file]
    return [
        (
            [data[at : at + 80] for at in range(one["hdrLoc"], one["datLoc"], 80)],
            data[one["datLoc"] :][: one["datSpan"]],
        )
        for one in places
    ]


def assert_same_headers(before, after):
    for (wanted, _), (found, _) in zip(units_of(before), units_of(after), strict=True):
        for old, new in zip(wanted, found, strict=True):
            is_sum = old.startswith((b"CHECKSUM=", b"DATASUM ="))
            assert old.partition(b"/")[2] == new.partition(b"/")[2] if is_sum else old == new


def test_images_keep_the_bound_and_all_else_returns_exactly():
    write_observation()
    summary = sz3_split.compress("in.fits", "c", error_bound=0.05, verify=True)
    lossy = {row.name for row in summary.arrays if row.error_bound}
    assert lossy == {"/FLUX", "/CUBE", "/4/SCI", "/5/SCI"}
    assert "tile-compressed" in summary.warnings[0]
    sz3_split.decompress("c", "out.fits")
    assert_same_headers("in.fits", "out.fits")
    is_same = [a == b for a, b in zip(units_of("in.fits"), units_of("out.fits"), strict=True)]
    assert is_same == [True, True, False, False, False, False, True, True]
    with fits.open("in.fits") as before, fits.open("out.fits", checksum=True) as after:
        assert np.isnan(after["FLUX"].data).sum() == 10
        for old, new in zip(before[2:6], after[2:6], strict=True):
            assert_promises(old.data.astype("f8"), new.data.astype("f8"), 0.05)
            assert np.nanmax(abs(old.data - new.data)) > 0.02
    assert sz3_split.verify("c", "in.fits")


def test_fitsverify_accepts_the_checksums():
    write_observation()
    sz3_split.compress("in.fits", "c", error_bound="auto")
    sz3_split.decompress("c", "out.fits")
    assert read("out.fits") != read("in.fits")
    assert "verification OK" in output_of("fitsverify", "-q", "out.fits")
    Path("bad.fits").write_bytes(read("out.fits").replace(b"nobody", b"no one"))
    assert "checksum" in attempt("fitsverify", "bad.fits").stdout.lower()


def test_what_fpack_has_made_returns_byte_for_byte():
    fits.writeto("in.fits", IMAGE)
    output_of("fpack", "in.fits")
    sz3_split.compress("in.fits.fz", "c", error_bound=1)
    sz3_split.decompress("c", "out.fz")
    assert read("out.fz") == read("in.fits.fz")


def test_estimate_has_a_row_for_each_unit():
    write_observation()
    rows = harness.succeed("estimate", "in.fits", "-e", "auto")["variables"]
    assert {row["name"] for row in rows if row["rule"]} == {"/FLUX", "/CUBE", "/4/SCI", "/5/SCI"}


def test_a_rule_takes_all_units_of_a_name():
    write_observation()
    rules = {"SCI": {"error_bound": 0.5}, "5/SCI": {"error_bound": 9}, "DQ": {"error_bound": 2}}
    rows = sz3_split.compress("in.fits", "c", variables=rules).arrays
    found = {row.name: row.error_bound for row in rows if row.error_bound}
    assert found == {"/4/SCI": 0.5, "/5/SCI": 0.5, "/DQ": 2}
    assert_promises(IMAGE + 2, sz3_split.decompress("c", dataset="5/SCI"), 0.5)


def test_unsigned_counts_keep_their_own_mean():
    counts = np.random.default_rng(0).poisson(40, (200, 300)).astype("u2")
    fits.writeto("in.fits", counts)
    sz3_split.compress("in.fits", "c", error_bound=1)
    sz3_split.decompress("c", "out.fits")
    found = fits.getdata("out.fits", memmap=False)
    assert_promises(counts, found, 1)
    assert not same_bits(counts, found)


def test_lost_values_get_no_valid_checksum():
    fits.writeto("in.fits", CUBE, checksum=True)
    sz3_split.compress("in.fits", "c", error_bound=0.01, depth=2)
    data = bytearray(read("c"))
    data[len(data) // 2] ^= 1
    Path("c").write_bytes(data)
    assert sz3_split.decompress("c", "out.fits", salvage=True).lost
    with fits.open("out.fits") as file:
        assert file[0].verify_datasum() == 0


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_the_samples_of_astropy(path):
    sz3_split.compress(path, "exact", verify=True)
    sz3_split.decompress("exact", "back.fits")
    assert read("back.fits") == read(path)
    sz3_split.compress(path, "c", error_bound=2, verify=True)
    sz3_split.decompress("c", "out.fits")
    assert os.path.getsize("out.fits") == os.path.getsize(path)
    if read("out.fits") == read(path):
        return
    with warnings.catch_warnings(action="ignore"):
        assert_same_headers(path, "out.fits")
        with fits.open(path) as before, fits.open("out.fits") as after:
            for old, new in zip(before, after, strict=True):
                if old.is_image and old.data is not None:
                    np.testing.assert_allclose(new.data * 1.0, old.data * 1.0, rtol=0, atol=2)
        with fits.open("out.fits") as after:
            for unit, old, new in zip(after, units_of(path), units_of("out.fits"), strict=True):
                assert old == new or (unit.verify_checksum() and unit.verify_datasum())

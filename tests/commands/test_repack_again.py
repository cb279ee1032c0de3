"""`repack` takes lossless rules, and compresses the steps that were appended to its own output."""

import os

import h5py
import netCDF4
import numpy as np
import pytest

import sz3_split
import sz3_split.hdf5
from sz3_split import UsageError

from support import programs, same_bits, smooth

VALUES = smooth((12, 50, 70)) + np.float32(200)
LOSSLESS = {"*": {"compressor": "lossless"}}


def write(path, values, format="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, length in zip("tyx", (None, *values.shape[1:]), strict=True):
            file.createDimension(name, length)
        file.createVariable("T", "f4", tuple("tyx"), zlib=True)[:] = values
        file.createVariable("scale", "f8", ())[...] = 2.5


def values_in(path):
    with h5py.File(path) as file:
        return file["T"][...]


def appended(steps=5, values=VALUES, **keywords):
    """By NCO, to the first steps once they are repacked."""
    write("early.nc", values[:steps])
    write("late.nc", values[steps:])
    sz3_split.repack("early.nc", "grown.nc", **keywords)
    programs.output_of("ncrcat", "--rec_apn", "late.nc", "grown.nc", **programs.with_plugin())
    return values_in("grown.nc")


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_lossless_rule_gives_the_filter_and_every_bit(format):
    write("in.nc", rounded := VALUES.round(2), format)
    sz3_split.repack("in.nc", "out.nc", variables=LOSSLESS, verify=True)
    assert os.path.getsize("out.nc") < 0.75 * os.path.getsize("in.nc")
    assert same_bits(values_in("out.nc"), rounded)
    dumps = [
        programs.output_of("ncdump", "-n", "same", path, **programs.with_plugin())
        for path in ("in.nc", "out.nc")
    ]
    assert dumps[0] == dumps[1]


def test_resuming_tells_a_lossless_rule_from_none():
    write("in.nc", VALUES)
    sz3_split.repack("in.nc", "out.nc", variables=LOSSLESS)
    assert sz3_split.repack("in.nc", "out.nc", variables=LOSSLESS, resume=True).tiles == 0
    sz3_split.repack("in.nc", "copy.nc", variables={"scale": {"compressor": "lossless"}})
    with pytest.raises(UsageError, match="exists"):
        sz3_split.repack("in.nc", "copy.nc", variables=LOSSLESS, resume=True)


def test_a_lossless_rule_keeps_the_record_of_an_earlier_loss():
    write("in.nc", VALUES)
    sz3_split.repack("in.nc", "lossy.nc", error_bound=0.1)
    programs.output_of("h5repack", "-f", "NONE", "lossy.nc", "plain.nc", **programs.with_plugin())
    for name in ("lossy", "plain"):
        sz3_split.repack(f"{name}.nc", f"{name}.again.nc", variables=LOSSLESS, verify=True)
        with h5py.File(f"{name}.again.nc") as file:
            assert file["T"].attrs["sz3_split_error_bound"] == 0.1
            assert same_bits(file["T"][...], values_in("lossy.nc"))


@pytest.mark.parametrize(
    "keywords", [{"error_bound": 0.1}, {"error_bound": 1e-3, "error_mode": "rel"}]
)
def test_appended_steps_are_compressed_and_the_others_untouched(keywords):
    grown = appended(**keywords)
    assert same_bits(grown[5:], VALUES[5:])
    summary = sz3_split.repack("grown.nc", "out.nc", verify=True, **keywords)
    assert not summary.warnings
    assert os.path.getsize("out.nc") < 0.6 * os.path.getsize("grown.nc")
    found = values_in("out.nc")
    assert same_bits(found[:5], grown[:5])
    with h5py.File("out.nc") as file:
        attributes = file["T"].attrs
        bound = attributes.get("sz3_split_absolute_bound", attributes["sz3_split_error_bound"])
    assert 0 < abs(found - VALUES)[5:].max() <= abs(found - VALUES).max() <= bound
    # Nothing has been appended since.
    sz3_split.repack("out.nc", "last.nc", **keywords)
    assert same_bits(values_in("last.nc"), found)


def test_a_chunk_that_holds_both_old_and_new_steps_stays_exact():
    values = smooth((50, 9, 20)) + np.float32(200)
    grown = appended(25, values, error_bound=0.1, tile=(10, 9, 20))
    sz3_split.repack("grown.nc", "out.nc", error_bound=0.1, verify=True)
    found = values_in("out.nc")
    assert same_bits(found[:30], grown[:30])
    assert 0 < abs(found - values)[30:].max() <= abs(found - values).max() <= 0.1


def test_another_bound_is_refused_by_name_and_passed_over_by_a_wildcard():
    grown = appended(error_bound=0.1)
    with pytest.raises(UsageError, match="repacked with another bound"):
        sz3_split.repack("grown.nc", "out.nc", variables={"T": {"error_bound": 0.5}})
    summary = sz3_split.repack("grown.nc", "out.nc", variables={"*": {"error_bound": 0.5}})
    assert "repacked with another bound" in summary.warnings[0]
    assert same_bits(values_in("out.nc"), grown)


def test_lossy_files_that_were_joined_get_no_second_error():
    for name, values in (("early", VALUES[:5]), ("late", VALUES[5:])):
        write(f"{name}.nc", values)
        sz3_split.repack(f"{name}.nc", f"{name}.small.nc", error_bound=0.1)
    programs.output_of(
        "ncrcat", "early.small.nc", "late.small.nc", "both.nc", **programs.with_plugin()
    )
    summary = sz3_split.repack("both.nc", "out.nc", error_bound=0.1)
    assert same_bits(values_in("out.nc"), values_in("both.nc")) or "adds" in summary.warnings[0]

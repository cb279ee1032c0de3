"""What a whole file keeps exact is coded as what it is: numbers as numbers, and text by zstd."""

import sysconfig
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
import zstandard

import sz3_split
from sz3_split import DamageError
from sz3_split.codecs.zstd import Zstandard

from reference import container as reference
from support import harness, read, same_bits, smooth

VALUES = (smooth((12, 50, 70), "f8") + 200).round(2).astype("f4")


def write(**storage):
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, length in zip("tyx", VALUES.shape, strict=True):
            file.createDimension(name, length)
        for name in "AB":
            file.createVariable(
                name, storage.get("datatype", "f4"), tuple("tyx"), **storage.get("how", {})
            )[:] = VALUES


def names_in(summary):
    return [row.name for row in summary.arrays[1:]]


def test_text_is_no_larger_than_zstd_leaves_it():
    sources = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py"))
    Path("tree").mkdir()
    Path("tree/notes.txt").write_bytes(text := b"".join(map(Path.read_bytes, sources)))
    sz3_split.compress("tree", "out", verify=True)
    assert len(read("out/notes.txt.szsplit")) <= len(zstandard.compress(text, 3))
    assert reference.restore(read("out/notes.txt.szsplit")) == text


@pytest.mark.parametrize(
    "stream", [b"", b"text", zstandard.compress(bytes(99)), zstandard.compress(bytes(100))[:-1]]
)
def test_a_forged_zstd_frame_is_damage(stream):
    with pytest.raises(DamageError):
        Zstandard().decode(np.frombuffer(stream, "u1"), (100,), np.dtype("u1"))


@pytest.mark.parametrize(
    ("keywords", "arrays"),
    [
        ({}, []),
        ({"compressor": "lossless"}, []),
        ({"variables": {"*": {"compressor": "lossless"}}}, ["/A", "/B"]),
        ({"variables": {"A": {"error_bound": 0.1}}}, ["/A", "/B"]),
    ],
)
def test_deflated_chunks_are_coded_anew_only_if_the_file_changes_or_a_rule_asks(keywords, arrays):
    write(how={"zlib": True})
    summary = sz3_split.compress("in.nc", "out", verify=True, **keywords)
    sz3_split.decompress("out", "back.nc")
    assert names_in(summary) == arrays
    if arrays:
        assert summary.compressed_bytes < 0.7 * summary.raw_bytes
    else:
        assert read("back.nc") == read("in.nc")
    with netCDF4.Dataset("back.nc") as file:
        assert same_bits(file["B"][:].data, VALUES)


@pytest.mark.parametrize("chunks", [(1, 50, 70), (5, 16, 33), (12, 50, 70)], ids=str)
@pytest.mark.parametrize("order", ["little", "big"])
def test_plain_chunks_return_byte_for_byte_and_are_coded_as_numbers(chunks, order):
    write(datatype=np.dtype("f4").newbyteorder(order), how={"chunksizes": chunks, "endian": order})
    with h5py.File("in.nc") as file:
        last = file["A"].id.get_chunk_info(file["A"].id.get_num_chunks() - 1)
    # Padding may hold anything, such as what was in a writer's memory.
    with open("in.nc", "r+b") as file:
        file.seek(last.byte_offset + last.size - 8)
        file.write(b"anything")
    summary = sz3_split.compress("in.nc", "out", verify=True)
    sz3_split.decompress("out", "back.nc")
    assert read("back.nc") == reference.restore(read("out")) == read("in.nc")
    assert names_in(summary) == ["the chunks of /A", "the chunks of /B"]
    assert summary.compressed_bytes < 0.6 * len(zstandard.compress(read("in.nc"), 3))
    assert sz3_split.verify("out", original="in.nc").bound_holds
    assert same_bits(sz3_split.decompress("out", dataset="B"), VALUES)
    with xarray.open_dataset("out", engine="sz3_split") as dataset:
        assert np.array_equal(dataset["B"][3:9, 20].values, VALUES[3:9, 20])


def test_a_real_file_shrinks_by_30_percent_with_a_lossless_rule():
    original = harness.DATA / "pop.SSH.12mon.nc"
    if not original.exists():
        pytest.skip("needs SZ3_SPLIT_DATA")
    rules = {"*": {"compressor": "lossless"}}
    summary = sz3_split.compress(str(original), "out", variables=rules, verify=True)
    assert summary.compressed_bytes < 0.7 * summary.raw_bytes

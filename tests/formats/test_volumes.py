"""Raw files as people have them, .npy files, and arrays."""

import struct
from pathlib import Path

import numpy as np
import pytest

import sz3_split

from support import assert_promises, harness, needs_data, read, same_bits, smooth

VALUES = smooth((9, 10, 11))
EXACT = {"error_bound": 0, "depth": 4}


def there_and_back(data, **keywords):
    Path("in").write_bytes(data)
    summary = sz3_split.compress("in", "c", shape=VALUES.shape, **EXACT, **keywords)
    sz3_split.decompress("c", "out")
    assert read("out") == data
    assert same_bits(sz3_split.decompress("c"), VALUES)
    assert sz3_split.verify("c", "in").bound_holds
    return summary


def test_a_header_returns_unchanged():
    there_and_back(bytes(range(37)) + VALUES.tobytes(), header_size=37)
    Path("other").write_bytes(bytes(37) + VALUES.tobytes())
    assert sz3_split.verify("c", "other").bound_holds is False


@pytest.mark.parametrize("keywords", [{"byte_order": "big"}, {"dtype": ">f4"}])
def test_big_endian(keywords):
    there_and_back(VALUES.astype(">f4").tobytes(), **keywords)


@pytest.mark.parametrize("counts_marker", [False, True])
@pytest.mark.parametrize("marker", ["<i", ">i", "<q", ">q"])
def test_a_fortran_record_is_recognised(marker, counts_marker):
    length = struct.pack(marker, VALUES.nbytes)
    data = length + VALUES.astype(f"{marker[0]}f4").tobytes() + length
    summary = there_and_back(data, header_size=len(length) * counts_marker)
    assert "Fortran record" in summary.notes[0]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("size", [1001, 1980, 3959])
def test_a_fortran_record_in_subrecords(order, size):
    values = VALUES.astype(f"{order}f4").tobytes()
    parts = [values[at : at + size] for at in range(0, len(values), size)]
    data = b"".join(
        struct.pack(f"{order}i", -len(part) if index + 1 < len(parts) else len(part))
        + part
        + struct.pack(f"{order}i", -len(part) if index else len(part))
        for index, part in enumerate(parts)
    )
    there_and_back(data)


def test_eight_other_bytes_are_no_fortran_record():
    with pytest.raises(sz3_split.UsageError, match="header_size=8"):
        there_and_back(bytes(8) + VALUES.tobytes())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">i2", "u1"])
def test_npy(order, dtype):
    values = VALUES.astype(dtype, order=order)
    np.save("in.npy", values)
    assert sz3_split.compress("in.npy", "c", **EXACT).shape == values.shape
    sz3_split.decompress("c", "out.npy")
    sz3_split.decompress("c", "out.raw")
    assert read("out.npy") == read("in.npy")
    assert read("out.raw") == values.tobytes(order)
    assert np.array_equal(sz3_split.decompress("c"), values)
    key = np.s_[1:7, 2:3, 4:]
    assert np.array_equal(sz3_split.decompress("c", region=key), values[key])
    for original in ("in.npy", values):
        assert sz3_split.verify("c", original).bound_holds
    for filled in (np.empty(values.shape, values.dtype.name, order=other) for other in "CF"):
        sz3_split.decompress("c", filled)
        assert np.array_equal(filled, values)


@pytest.mark.parametrize(
    ("values", "keywords", "words"),
    [
        (VALUES, {"shape": (9, 10, 12)}, r"dimensions of shape=\(9, 10, 11\)"),
        (VALUES, {"dtype": "f8"}, "holds float32"),
        (VALUES.astype("g"), {}, "holds float128"),
        (VALUES.astype(object), {}, "holds object"),
        (np.zeros((1,) * 33), {}, "up to 32 axes"),
    ],
)
def test_an_unfit_npy_is_refused(values, keywords, words):
    np.save("in.npy", values)
    with pytest.raises(sz3_split.UsageError, match=words):
        sz3_split.compress("in.npy", "c", **EXACT, **keywords)


@pytest.mark.parametrize("length", [7, 40, 500])
def test_a_cut_npy_is_refused(length):
    np.save("whole.npy", VALUES)
    Path("in.npy").write_bytes(read("whole.npy")[:length])
    with pytest.raises(sz3_split.UsageError, match=r"\.npy header"):
        sz3_split.compress("in.npy", "c", **EXACT)


@pytest.mark.parametrize("compressor", ["sz3", "zfp", "spline"])
@pytest.mark.parametrize(
    "values",
    [VALUES[::-1, ::2], VALUES.T, np.broadcast_to(VALUES[0, 0], (5, 6, 11))],
    ids=["strided", "transposed", "broadcast"],
)
def test_any_view_gives_the_bytes_of_its_copy(values, compressor):
    sz3_split.compress(values, "view", error_bound=0.1, compressor=compressor)
    sz3_split.compress(values.copy(order="C"), "copy", error_bound=0.1, compressor=compressor)
    assert read("view") == read("copy")


@pytest.mark.parametrize("src", [None, [1.0], np.ma.masked_less(VALUES, 3), ""])
def test_what_is_no_volume_is_refused(src):
    with pytest.raises(sz3_split.UsageError):
        sz3_split.compress(src, "c", error_bound=1)


@needs_data
def test_real_map_and_old_npy():
    original = harness.DATA / "EMD-3001.map"
    flags = ["-d", "73x43x25", "--header_size", 1184, "-e", "1D-3"]
    harness.succeed("compress", "-i", original, "-o", "c", *flags)
    harness.succeed("decompress", "-i", "c", "-o", "out")
    assert read("out")[:1184] == read(original)[:1184]
    assert_promises(*(np.fromfile(path, "f4", offset=1184) for path in (original, "out")), 1e-3)
    sz3_split.compress(harness.DATA / "dens40.npy", "c", error_bound=1e-3)
    assert_promises(np.load(harness.DATA / "dens40.npy"), sz3_split.decompress("c"), 1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part: part / 1000, "float64, and should be"),
        (lambda part: part[:1], "should be"),
        (lambda part: np.ma.masked_less(part, 50), "mask"),
    ],
)
def test_an_array_whose_slices_are_not_what_it_says_is_refused(change, message):
    class Variable:
        shape, dtype = VALUES.shape, np.dtype(np.int16)

        def __getitem__(self, key):
            return change(VALUES.astype(self.dtype)[key])

    with pytest.raises(sz3_split.UsageError, match=message):
        sz3_split.compress(Variable(), "c", **EXACT)


def test_an_open_container_is_not_overwritten_by_its_own_copy():
    sz3_split.compress(VALUES, "c", **EXACT)
    with sz3_split.open("c") as array, pytest.raises(sz3_split.UsageError, match="same file"):
        sz3_split.compress(array, "c", error_bound=1)


def test_a_dataset_is_refused_for_an_original_that_has_none():
    np.save("in.npy", VALUES)
    sz3_split.compress("in.npy", "c", **EXACT)
    with pytest.raises(sz3_split.UsageError, match="`dataset` needs HDF5"):
        sz3_split.verify("c", "in.npy", dataset="t")

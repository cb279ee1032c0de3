"""Files that a release wrote decode to the same bits, with every instruction set and device."""

import re
from unittest import mock

import h5py
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from astropy.io import fits

import sz3_split

from reference import container as reference_container
from reference import frame as reference_frame
from reference import spline_flat, spline_raster
from support import contents, golden_cases, golden_stores, read, same_bits
from support.core import instruction_sets, using
from support.frames import numberings_in
from support.golden_cases import CASES, FOLDER, hash_of, known_hashes
from support.gpu import needs_gpu

HASHES = known_hashes() | {
    f"containers/{name}": known for name, known in known_hashes("containers").items()
}


def on_gpu(names):
    return [name for name in names if not ("sz3" in name or "zfp" in name) or "entropy" in name]


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("name", HASHES)
def test_decoding_on_the_cpu(name, isa):
    with using(isa):
        assert golden_cases.decoded_hash(FOLDER / f"{name}.szsplit") == HASHES[name]


@needs_gpu
@pytest.mark.parametrize("name", on_gpu(HASHES))
def test_decoding_on_the_gpu(name):
    assert golden_cases.decoded_hash(FOLDER / f"{name}.szsplit", device="gpu") == HASHES[name]


@pytest.mark.parametrize("name", CASES)
def test_every_instruction_set_writes_the_same_bytes_and_they_are_as_documented(name):
    for isa in instruction_sets():
        with using(isa):
            golden_cases.compress(name, isa)
        assert read(isa) == read(instruction_sets()[0])
    # The golden files meet the slow reference decoder below.
    if read(isa) != read(FOLDER / f"containers/{name}.szsplit"):
        assert same_bits(reference_container.decode(read(isa))[0], sz3_split.decompress(isa))


@needs_gpu
@pytest.mark.parametrize("name", on_gpu(CASES))
def test_the_gpu_writes_the_bytes_of_the_cpu(name):
    for device in ("cpu", "gpu"):
        golden_cases.compress(name, device, device=device)
    assert read("gpu") == read("cpu")


def test_the_documented_format_decodes_them_all_and_they_hold_every_stage():
    seen = []
    for name in HASHES:
        values, flags = reference_container.decode(read(FOLDER / f"{name}.szsplit"))
        assert same_bits(values, sz3_split.decompress(FOLDER / f"{name}.szsplit")), name
        seen += flags
    assert {flags & 7 for flags in seen} == {0, 1, 2, 3, 4, 5, 6}
    assert all(any(flags & stage for flags in seen) for stage in (8, 16, 32, 64, 128))
    assert all(any(flags & 1 << bit for flags in seen) for bit in (9, 10, 11, 12, 15, 16))


def test_the_stored_dataset_comes_back():
    sz3_split.decompress(FOLDER / "file_hdf5.szsplit", "out.h5")
    with h5py.File("out.h5") as file:
        attributes = file["run/t"].attrs
        assert (attributes["units"], attributes["_FillValue"], *attributes["levels"]) == (
            "K",
            -1,
            1,
            2,
        )
        assert file["run/t"].dims[0].label == "time"


def test_every_case_has_its_golden_file():
    kinds = {"containers": CASES, "several": golden_cases.SEVERAL, "frames": golden_cases.FRAMES}
    for folder, names in (kinds | {"stores": golden_stores.NAMES}).items():
        assert set(names) <= known_hashes(folder).keys()


@pytest.mark.parametrize(("name", "known"), known_hashes("several").items(), ids=lambda s: s[:8])
def test_containers_of_several_arrays(name, known):
    path = FOLDER / f"several/{name}.szsplit"
    for isa in instruction_sets():
        with using(isa):
            arrays = golden_cases.arrays_in(path)
        assert hash_of(*arrays.values()) == known
    documented = reference_container.volumes(read(path))
    assert all(same_bits(values, documented[key]) for key, values in arrays.items())
    kind = name.removeprefix("3_")
    if kind in ("mapping", "xarray"):
        return
    sz3_split.decompress(path, "out.zarr" if "zarr" in kind else "out")
    if kind == "netcdf3":
        assert read("out") == reference_container.restore(read(path))
    elif kind == "tiff":
        assert hash_of(tifffile.imread("out")) == known
    elif kind == "fits":
        sums = re.compile(b"(CHECKSUM|DATASUM )= '.{69}")
        assert sums.sub(b"", read("out")) == sums.sub(b"", reference_container.restore(read(path)))
        with fits.open("out", checksum=True, do_not_scale_image_data=True) as file:
            assert np.array_equal(file["FLUX"].data, arrays["/FLUX"])
    elif "zarr" in kind:
        assert hash_of(*(zarr.open_array(f"out.zarr{key}")[...] for key in arrays)) == known
        files = reference_container.files_of_store(read(path))
        assert {n: data for n, data in contents("out.zarr").items() if any(files[n])} == {
            n: data for n, data in files.items() if any(data)
        }
    else:
        with h5py.File("out") as file:
            assert hash_of(*(file[key][...] for key in arrays)) == known


@pytest.mark.parametrize("name", ["3_xarray", "3_zarr_2", "3_zarr_3"])
def test_labels_come_back(name):
    tree = xarray.open_datatree(FOLDER / f"several/{name}.szsplit")
    assert tree["T"].attrs == {"units": "K", "notes": {"a": [1, "b"]}}
    assert (tree["T"].dims, tree["run"].attrs) == (("time", "y", "x"), {"steps": 7})
    assert (tree["site"].values[3], tree["wet"].dtype) == ("β3", bool)
    assert tree["time"].values[2] == np.datetime64("1970-01-03")


def test_frames_decode_as_documented_and_hold_every_stage():
    seen = []
    for name, known in known_hashes("frames").items():
        frame = read(FOLDER / f"frames/{name}.frame")
        values, flags = reference_frame.decode(frame)
        assert hash_of(values) == known, name
        for isa in instruction_sets():
            with using(isa):
                assert hash_of(sz3_split.decode(frame)) == known, (name, isa)
        seen += flags
    assert {flags & 7 for flags in seen} == set(range(8))
    assert all(any(flags & stage for flags in seen) for stage in (8, 16, 32, 128, 256))
    assert all(any(flags & 1 << bit for flags in seen) for bit in range(9, 17))


def test_they_hold_every_numbering_and_a_bitmap_in_the_raster_form():
    frames = [read(path) for path in FOLDER.glob("frames/3_exact*.frame")]
    assert {one.way for frame in frames for one in numberings_in(frame)} == {0, 1, 2, 3}
    with mock.patch.object(spline_raster, "bitmap", wraps=spline_raster.bitmap) as bitmap:
        reference_frame.decode(read(FOLDER / "frames/3_raster_outlines_in_planes.frame"))
    assert bitmap.called


@pytest.mark.parametrize("name", ["flat", "flat_mask", "flat_integers"])
def test_they_hold_the_flat_form(name):
    with mock.patch.object(spline_flat, "decode", wraps=spline_flat.decode) as decode:
        reference_frame.decode(read(FOLDER / f"frames/{name}.frame"))
        reference_container.decode(read(FOLDER / f"containers/spline_{name}.szsplit"))
    assert decode.call_count == 2


def test_frames_on_a_card(card):
    for name, known in known_hashes("frames").items():
        frame = card.asarray(np.fromfile(FOLDER / f"frames/{name}.frame", np.uint8))
        if "bfloat16" not in name:
            assert hash_of(sz3_split.decode(frame).get()) == known, name


@pytest.mark.parametrize(("name", "known"), known_hashes("stores").items(), ids=lambda s: s[:9])
def test_chunked_stores(name, known):
    path = FOLDER / "stores" / name
    assert hash_of(*golden_stores.read(path)) == known
    assert hash_of(*golden_stores.read_as_documented(path)) == known

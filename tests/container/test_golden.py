"""Files that a release wrote decode to the same bits, with every instruction set and device."""

from unittest import mock

import h5py
import numpy as np
import pytest
import tifffile

import sz3_split

from reference import container as reference_container
from reference import frame as reference_frame
from reference import spline_flat
from support import golden_cases, golden_stores, read, same_bits
from support.core import instruction_sets, using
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
    if name == "mapping":
        return
    sz3_split.decompress(path, "out")
    if name == "netcdf3":
        assert read("out") == reference_container.restore(read(path))
    elif name == "tiff":
        assert hash_of(tifffile.imread("out")) == known
    else:
        with h5py.File("out") as file:
            assert hash_of(*(file[key][...] for key in arrays)) == known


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

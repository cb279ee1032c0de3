"""Files that a release wrote decode to the same bits, with every instruction set and device."""

import h5py
import pytest

import sz3_split
from sz3_split.core.binding.library import instruction_sets

from reference import container as reference_container
from support import golden_cases, read, same_bits
from support.core import using
from support.golden_cases import CASES, FOLDER
from support.gpu import needs_gpu

HASHES = golden_cases.known_hashes()
ON_GPU = [name for name in CASES if not name.startswith(("sz3", "zfp")) or "entropy" in name]


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("name", HASHES)
def test_decoding_on_the_cpu(name, isa):
    with using(isa):
        assert golden_cases.decoded_hash(FOLDER / f"{name}.szsplit") == HASHES[name]


@needs_gpu
@pytest.mark.parametrize("name", ON_GPU)
def test_decoding_on_the_gpu(name):
    assert golden_cases.decoded_hash(FOLDER / f"{name}.szsplit", device="gpu") == HASHES[name]


@pytest.mark.parametrize("name", CASES)
def test_every_instruction_set_writes_the_same_bytes_and_they_are_as_documented(name):
    for isa in instruction_sets():
        with using(isa):
            golden_cases.compress(name, isa)
        assert read(isa) == read(instruction_sets()[0])
    assert same_bits(reference_container.decode(read(isa))[0], sz3_split.decompress(isa))


@needs_gpu
@pytest.mark.parametrize("name", ON_GPU)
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
    assert all(any(flags & stage for flags in seen) for stage in (8, 16, 32, 64))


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

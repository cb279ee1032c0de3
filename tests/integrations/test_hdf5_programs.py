"""The HDF5 filter under the system's own HDF5: its tools, netCDF's, CDO and C programs."""

import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest

from sz3_split.hdf5 import Filter

from support import assert_promises, netcdf, packages, programs, refusal, smooth
from support.programs import attempt, config, output_of, with_plugin

SOURCES = Path(__file__).with_name("c")
FIELD = smooth((10, 30, 40)) + 200
FIELD[:, 5:9, 7:30] = -9999
# Its low word is over 2^31, which a careless parser would spoil.
BOUND = 0.1

pytestmark = pytest.mark.xdist_group("C library")


def tool(*words):
    return output_of(*words, **with_plugin())


def assert_filtered(path, original=FIELD):
    with h5py.File(path) as file:
        assert file["v"].id.get_create_plist().get_filter(0)[0] == Filter.filter_id
        assert file["v"].id.get_storage_size() < original.nbytes / 4
        assert_promises(original, file["v"][...], BOUND, fills=[-9999])
        return file["v"][...]


def nccopy_filter(*more):
    return "-F", f"v,{config('--nccopy', '-e', BOUND, *more)}"


@pytest.fixture
def original():
    netcdf.write(FIELD, fill_value=-9999, chunksizes=(4, 30, 32))


@pytest.mark.parametrize("more", [(), ("--write-once",)])
def test_h5repack_writes_and_h5dump_reads(more):
    netcdf.write(FIELD, fill_value=-9999, chunksizes=(4, 30, 32), zlib=True, shuffle=True)
    tool("h5repack", "-f", f"v:{config('--h5repack', '-e', BOUND, *more)}", "in.nc", "out.nc")
    found = assert_filtered("out.nc")
    assert "COMMENT sz3_split" in tool("h5dump", "-p", "-d", "v", "-b", "LE", "-o", "raw", "out.nc")
    assert Path("raw").read_bytes() == found.tobytes()


def test_nccopy_writes_and_ncdump_and_cdo_read(original):
    tool("nccopy", *nccopy_filter(), "in.nc", "out.nc")
    found = assert_filtered("out.nc")
    printed = tool("ncdump", "-p", "9", "-v", "v", "out.nc").partition(" v =")[2]
    words = re.findall(r"[\d.]+|_", printed)
    assert np.array_equal(np.float32([word.replace("_", "-9999") for word in words]), found.flat)
    tool("cdo", "-s", "-f", "nc", "copy", "out.nc", "plain.nc")
    assert np.array_equal(netcdf.by_netcdf4("plain.nc").filled(-9999), found)


def test_copying_a_write_once_variable_adds_no_error(original):
    tool("nccopy", *nccopy_filter("--write-once"), "in.nc", "once.nc")
    found = assert_filtered("once.nc")
    tool("nccopy", "-c", "v:7,11,40", "once.nc", "by_nccopy.nc")
    tool("h5repack", "-l", "v:CHUNK=7x11x40", "once.nc", "by_h5repack.nc")
    for path in ("by_nccopy.nc", "by_h5repack.nc"):
        with h5py.File(path) as file:
            assert file["v"].chunks == (7, 11, 40)
            assert np.array_equal(file["v"], found)


def test_a_copy_by_nccopy_keeps_the_fill_value(original):
    tool("h5repack", "-f", f"v:{config('--h5repack', '-e', BOUND)}", "in.nc", "out.nc")
    tool("nccopy", "-c", "v:7,11,40", "out.nc", "copy.nc")
    netcdf.assert_same_meaning("out.nc", "copy.nc", 0)


def test_nccopy_shows_why_it_is_refused():
    netcdf.write(FIELD, fletcher32=True)
    done = attempt("nccopy", *nccopy_filter(), "in.nc", "out.nc", **with_plugin())
    assert done.returncode != 0
    assert "comes before it" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "say what to print"),
        (("--h5repack",), "is missing"),
        (("--h5repack", "-e", 1, "--fill-value", *range(8)), "h5repack holds 20"),
        (("--h5repack", "-e", 1, "--error-mode", "rel"), "give an absolute bound"),
    ],
)
def test_config_refuses(arguments, words):
    assert words in refusal("config", *arguments)


def flags_of(library):
    done = attempt("pkg-config", "--cflags", "--libs", library)
    if done.returncode:
        packages.lacks(library, f"lib{library.removesuffix('-serial')}-dev")
    return shlex.split(done.stdout)


def written_by_c():
    z, y, x = np.indices((20, 30, 40), np.float32)
    return (x * y + z * z) / 64


def test_chunks_that_hdf5_writes_at_exit(folder):
    program = programs.in_wheel(folder).compile(SOURCES / "unclosed.c", *flags_of("hdf5-serial"))
    output_of(program, MALLOC_PERTURB_=85, **with_plugin())
    assert_filtered("out.h5", written_by_c())


@pytest.mark.toolchain
def test_a_static_hdf5_is_refused_with_the_reason(folder):
    flags = [flag.replace("-lhdf5", "-l:libhdf5.a") for flag in flags_of("hdf5-serial")]
    flags += ["-lz", "-lsz", "-lcurl", "-lcrypto"]
    program = programs.in_wheel(folder).compile(SOURCES / "unclosed.c", *flags)
    done = attempt(program, **with_plugin())
    assert done.returncode != 0
    assert "link the program to the shared HDF5" in done.stderr


@pytest.mark.toolchain
def test_the_manuals_collective_write(folder):
    """Three ranks share chunks, and each step rewrites them."""
    source = programs.ROOT / "examples/parallel_hdf5.c"
    program = programs.in_wheel(folder).compile(source, *flags_of("hdf5-openmpi"))
    tool("mpirun.openmpi", "-n", 3, program)
    assert_filtered("out.h5", written_by_c())


@pytest.mark.toolchain
def test_the_manuals_fortran_with_netcdf():
    source = programs.ROOT / "examples/netcdf.f90"
    flags = [*shlex.split(config("--libs")), *shlex.split(output_of("nf-config", "--fflags"))]
    output_of("gfortran", config("--fortran-source"), source, *flags, "-lnetcdff")
    tool("./a.out")
    assert_filtered("out.nc", written_by_c())

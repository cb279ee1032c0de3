"""The C library as its users meet it: from the wheel, and installed by CMake for Arm."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import xxhash

import sz3_split
from sz3_split.choices import ERROR_MODES, MODE_CODES, TYPE_NAMES
from sz3_split.frames import encode_as_requested
from sz3_split.requests.request import Request

from support import ALL_TYPES, programs, read
from support.frames import FRAME_INPUTS, field_of
from support.programs import ROOT, config, output_of

SOURCES = Path(__file__).with_name("c")
INCLUDE = ROOT / "sz3_split/core/include"
HEADER = re.sub(r"/\*.*?\*/", "", (INCLUDE / "sz3_split.h").read_text(), flags=re.S)
FUNCTIONS = set(re.findall(r"(sz3_split_\w+)\(", HEADER))
GROUPS = re.findall(r"^  GROUP\((\w+)\)", (SOURCES / "calls.c").read_text(), re.M)
FILTER = ("-e", 0.1, "--error-mode", "pwrel", "--fill-value", -9999, "--fill-value", 1e20)
FILTER += ("--effort", "fast", "--keep-value", -9999)
NO_CARDS = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}

ARM = "aarch64-linux-gnu"
FOR_ARM = [
    *("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"),
    *(f"-DCMAKE_C_COMPILER={ARM}-gcc", f"-DCMAKE_CXX_COMPILER={ARM}-g++"),
]
QEMU = ["qemu-aarch64", "-L", f"/usr/{ARM}"]

# One process then compiles each program once.
pytestmark = pytest.mark.xdist_group("C library")


def toolchain(test):
    """Such a test may have to wait for a build of the whole core."""
    return pytest.mark.toolchain(pytest.mark.timeout(1500)(test))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Builds are slow, so one serves to check both CMake's install and Arm. The tree is moved."""
    build, prefix = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("prefix")
    output_of("cmake", "-S", ROOT / "sz3_split/core", "-B", build, *FOR_ARM)
    output_of("cmake", "--build", build)
    output_of("cmake", "--install", build, "--prefix", prefix / "first")
    return (prefix / "first").rename(prefix / "moved")


@pytest.fixture(
    scope="module",
    params=["wheel", pytest.param("arm", marks=[pytest.mark.toolchain, pytest.mark.timeout(1500)])],
)
def library(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    if request.param == "wheel":
        return programs.in_wheel(folder)
    lib = request.getfixturevalue("installed") / "lib"
    asked = ("pkg-config", "--cflags", "--libs", "sz3_split")
    flags = shlex.split(output_of(*asked, PKG_CONFIG_PATH=lib / "pkgconfig"))
    return programs.Library([*flags, f"-Wl,-rpath,{lib}"], folder, f"{ARM}-gcc", QEMU)


@pytest.fixture(scope="module")
def calls(library):
    return library.compile(SOURCES / "calls.c", "-pthread")


@pytest.fixture(scope="module")
def code_files(library):
    return library.compile(SOURCES / "code_files.c")


@pytest.mark.parametrize("group", GROUPS)
def test_calls(library, calls, group):
    # With these, glibc spoils freed memory, so that its use shows.
    spoiling = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0", "MALLOC_PERTURB_": 85}
    printed = library.run(calls, group, **spoiling, **NO_CARDS)
    if group == "hdf5_parameters":
        assert printed == config("--nccopy", "--write-once", *FILTER)
    else:
        assert printed == (f"{sz3_split.__version__}\n" if group == "texts" else "")


def case(values, bound, rewritable=False, fill_value=(), **keywords):
    fills = tuple(np.ravel(fill_value).tolist())
    request = Request.of(
        error_bound=bound, fill_value=fills, **({"compressor": "spline"} | keywords)
    )
    return values, request, rewritable


FIELD = field_of((9, 20, 70), "f4")
CASES = {
    **{name: case(values, bound, **more) for name, (values, bound, more) in FRAME_INPUTS.items()},
    **{dtype: case(field_of((9, 20, 70), dtype), 1) for dtype in ALL_TYPES},
    **{mode: case(FIELD, 60 if mode == "psnr" else 1e-3, error_mode=mode) for mode in ERROR_MODES},
    "lossless": case(FIELD, None, compressor="lossless"),
    "rewritable": case(FIELD, 0.01, rewritable=True),
    "rewritable logarithms": case(FIELD - 60, 0.01, rewritable=True, logscale=True),
    "six axes": case(field_of((2, 3, 4, 5, 6, 7), "f8"), 1e-7),
    "several tiles": case(field_of((130, 128, 128), "f4"), 0.02),
}


@pytest.mark.parametrize("name", CASES)
def test_the_bytes_are_those_that_python_gives(library, code_files, name):
    values, request, rewritable = CASES[name]
    values.tofile("values")
    np.array(request.fill_value, values.dtype).tofile("fills")
    flags = request.compressor == "lossless", request.logscale, rewritable
    library.run(
        code_files,
        *(TYPE_NAMES.index(values.dtype.name), request.goal.number.hex()),
        *(MODE_CODES[request.goal.mode], *map(int, flags), len(request.fill_value)),
        *values.shape,
    )
    frame = encode_as_requested(values, request, rewritable=rewritable)
    assert read("frame") == frame
    assert read("decoded") == sz3_split.decode(frame).tobytes()
    # Python puts a short head before the bare stream.
    (stream,) = sz3_split.rans.encode([values.ravel()])
    assert stream.tobytes().endswith(read("stream"))
    assert len(stream) < len(read("stream")) + 32


def test_a_newer_frame_is_not_called_damaged(library, code_files):
    body = bytearray(sz3_split.encode(FIELD, error_bound=1)[:-8])
    body[4] += 1
    Path("frame").write_bytes(body + xxhash.xxh3_64_intdigest(body).to_bytes(8, "little"))
    done = programs.attempt(*library.emulator, code_files, "decode")
    assert (done.returncode, done.stderr) == (5, "the frame needs a later release of sz3_split")


def exports_of(path):
    return set(output_of("nm", "-D", "--defined-only", "--format=just-symbols", path).split())


def test_only_the_public_functions_are_exported():
    plugins = Path(config("--plugin-path"))
    (plugin,) = plugins.iterdir()
    assert exports_of(plugins.parent / "libsz3_split.so") == FUNCTIONS
    assert exports_of(plugin) == {"H5PLget_plugin_info", "H5PLget_plugin_type"}
    for path in (plugins.parent / "libsz3_split.so", plugin):
        needed = re.findall(r"NEEDED +(?:lib)?([a-z_+]+)", output_of("objdump", "-p", path))
        assert set(needed) <= {"stdc++", "gcc_s", "m", "c", "dl", "ld"}


def test_the_functions_of_release_2_stay():
    """Programs that are linked to the library look for these. A later release may only add."""
    names = {"version", "error_text", "max_size", "encode", "describe", "decode"}
    names |= {"rans_max_size", "rans_encode", "rans_decode", "hdf5_parameters"}
    names |= {"decode_on_threads", "error_details"}  # These and the next are of release 3.
    names |= {f"gpu_{name}" for name in ("encode", "describe", "decode", "compile")}
    names |= {f"gpu_rans_{name}" for name in ("scratch_size", "encode", "decode")}
    library = Path(config("--plugin-path")).parent / "libsz3_split.so"
    assert exports_of(library) == {f"sz3_split_{name}" for name in names}


@toolchain
def test_find_package(installed):
    output_of("cmake", "-S", SOURCES, "-B", "user", f"-DCMAKE_PREFIX_PATH={installed}", *FOR_ARM)
    output_of("cmake", "--build", "user")
    assert output_of(*QEMU, "user/calls", "texts").strip() == sz3_split.__version__
    assert exports_of(installed / "lib/libsz3_split.so") == FUNCTIONS


def test_the_fortran_module_matches_the_header():
    def constants(text):
        return dict(re.findall(r"(SZ3_SPLIT_[A-Z_0-9]+) (?:= )?(-?\d+)", text))

    module, program = (
        path.read_text() for path in (INCLUDE / "sz3_split.f90", SOURCES / "calls.f90")
    )
    assert constants(module) == constants(HEADER)
    assert set(re.findall(r"(sz3_split_\w+)\(", program)) >= FUNCTIONS
    strict = ("-std=f2018", "-Wall", "-Werror")
    sources = config("--fortran-source"), SOURCES / "calls.f90"
    output_of("gfortran", *strict, *sources, *shlex.split(config("--libs")), "-o", "calls")
    version, text, parameters, sizes = output_of("./calls", **NO_CARDS).splitlines()
    assert version == sz3_split.__version__
    assert text == "the result does not fit into the given capacity"
    assert parameters == config("--nccopy", "--write-once", *FILTER)

    structs = ("layout", "options", "description", "hdf5_options", "gpu", "rans_item")
    # They never change. A new field takes the place of reserved ones.
    assert sizes.split() == ["24", "128", "288", "128", "80", "40"]
    checks = (
        f"static_assert(sizeof(sz3_split_{name}) == {size});"
        for name, size in zip(structs, sizes.split(), strict=True)
    )
    Path("sizes.cpp").write_text("\n".join(["#include <sz3_split.h>", *checks]))
    output_of("c++", "-std=c++17", "-fsyntax-only", config("--cflags"), "sizes.cpp")


@pytest.mark.parametrize(("language", "name"), [("c", "example.c"), ("fortran", "example.f90")])
def test_the_manuals_example_gives_the_bytes_that_python_gives(language, name):
    page = "docs/c-library.md"
    Path(name).write_text(programs.examples(page, language)[0])
    (command,) = (block for block in programs.examples(page, "bash") if f" {name}" in block)
    output_of("sh", "-ec", command)
    z, y, x = np.indices((32, 48, 64), np.float32)
    assert read("field.frame") == sz3_split.encode((x * y + z * z) / 64, error_bound=0.01)

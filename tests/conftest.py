import functools
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from sz3_split.gpu import runtime

from support import harness, packages, smooth
from support.emulated_gpu import EmulatedGpu

# Importing netCDF4 points HDF5_PLUGIN_PATH to plugins that fail in h5py, so h5py reads it first.
h5py.h5pl.size()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--list-lacking", metavar="FILE", help="gets the tests that lack a program")


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--list-lacking"):
        lacking = packages.skipped_for_packages(terminalreporter.stats.get("skipped", []))
        Path(path).write_text("\n".join(lacking))


@pytest.fixture(autouse=True, scope="session")
def missing_programs_are_named():
    start = subprocess.Popen.__init__

    def checked(process, args, *arguments, **keywords):
        packages.require_programs_in(args)
        start(process, args, *arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", checked)
        yield


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Every test works in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def no_command_outlives_its_test():
    yield
    harness.end_unfinished()


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    return harness.build_fault_library(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def volume(folder):
    """in.f32, which `support.COMPRESS` cuts into 10 tiles."""
    values = smooth((38, 60, 70), np.float32)
    values.tofile("in.f32")
    return values


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    return functools.cache(lambda lanes: EmulatedGpu(lanes, tmp_path_factory.mktemp("kernels")))


@pytest.fixture
def card():
    """CuPy without its pool, so that compute-sanitizer knows where each array ends."""
    from support.gpu import MISSING

    if MISSING:
        pytest.skip(MISSING)
    cupy = runtime.cupy()
    with cupy.cuda.using_allocator(None):
        yield cupy


def emulation(lanes, *marks):
    """In one process, which then compiles the kernels once."""
    return pytest.param(
        f"emulated{lanes}", marks=[pytest.mark.xdist_group(f"{lanes} lanes"), *marks]
    )


@pytest.fixture(params=["card", emulation(32), emulation(64, pytest.mark.slow)])
def cupy(request, emulated):
    if request.param == "card":
        yield request.getfixturevalue("card")
        return
    with emulated(int(request.param[-2:])).installed() as stand_in:
        yield stand_in

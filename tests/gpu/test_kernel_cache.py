"""`sz3_split kernels` and the cache that it fills. The compiler is a stand-in that counts."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from support import harness, programs
from support.gpu import needs_gpu

COMMAND = [harness.PROGRAM, "kernels", "--target", "gfx90a", "--data_type", "float32"]


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    library = tmp_path_factory.mktemp("compiler") / "library"
    source = Path(__file__).with_name("c") / "naming_compiler.cpp"
    programs.output_of("c++", "-shared", "-fPIC", source, "-o", library)
    return library


@pytest.fixture(autouse=True)
def rocm(stand_in, monkeypatch):
    os.makedirs("rocm/lib")
    shutil.copy(stand_in, "rocm/lib/libhiprtc.so.6.3")
    monkeypatch.setenv("ROCM_PATH", "rocm")
    monkeypatch.setenv("SZ3_SPLIT_CACHE", "cache")


def take_compiled():
    Path("compiled").touch()
    lines = Path("compiled").read_text().splitlines()
    os.remove("compiled")
    return lines


def compiled_by(*words, **variables):
    programs.output_of(*words, **variables)
    return take_compiled()


def test_processes_that_start_together_compile_each_kernel_once():
    done = [harness.finish(one) for one in [harness.start(COMMAND) for _ in range(8)]]
    kernels = take_compiled()
    assert len(set(kernels)) == len(kernels) > 50
    line = f"{len(kernels)} kernels for float32 on gfx90a are in the cache\n"
    assert {(one.returncode, one.stdout, one.stderr) for one in done} == {(0, line, "")}


def test_only_what_is_missing_or_damaged_is_compiled():
    first = compiled_by(*COMMAND)
    assert compiled_by(*COMMAND) == []
    cut, changed, *_ = (path for path in Path("cache").rglob("*") if path.is_file())
    cut.write_bytes(cut.read_bytes()[:-1])
    changed.write_bytes(changed.read_bytes().replace(b"code", b"coda"))
    assert len(compiled_by(*COMMAND)) == 2
    assert all("u16" in line for line in compiled_by(*COMMAND, "uint16"))
    assert len(compiled_by(*COMMAND, "--target", "gfx942")) == len(first)


def test_an_install_may_move_but_another_release_compiles_again():
    first = compiled_by(*COMMAND)
    os.rename("rocm", "moved")
    os.rename("cache", "shared")
    moved = {"ROCM_PATH": "moved", "SZ3_SPLIT_CACHE": "shared"}
    assert compiled_by(*COMMAND, **moved) == []
    # Every release of hipRTC claims version 9.0.
    os.rename("moved/lib/libhiprtc.so.6.3", "moved/lib/libhiprtc.so.7.0")
    assert len(compiled_by(*COMMAND, **moved)) == len(first)


@pytest.mark.parametrize(
    ("more", "variables", "words"),
    [
        ([], {"REFUSE": 1}, "hiprtc 9.0 could not compile sweeps float survey<0> for gfx90a"),
        ([], {"REFUSE": 1}, "the log"),
        ([], {"SZ3_SPLIT_CACHE": "/dev/null/cache"}, "cannot be written; set SZ3_SPLIT_CACHE"),
        (["--target", "h100"], {}, "such as sm_90 or gfx90a"),
        (["--data_type", "float"], {}, "invalid choice"),
    ],
)
def test_a_failure_names_its_cause(more, variables, words):
    done = programs.attempt(*COMMAND, *more, **variables)
    assert done.returncode
    assert words in done.stderr


def test_a_terminal_is_told_once_that_kernels_are_compiling():
    told = []
    for _ in range(2):
        screen, terminal = pty.openpty()
        subprocess.run(COMMAND, stdout=terminal, stderr=terminal, check=True)
        told.append(os.read(screen, 4096).count(b"compiling GPU kernels for gfx90a"))
        os.close(screen), os.close(terminal)
    assert told == [1, 0]


@needs_gpu
def test_a_cache_that_cannot_be_written_only_costs_time():
    program = "import cupy, sz3_split.rans as r; print(r.decode(r.encode([cupy.arange(3)]))[0])"
    printed = programs.output_of("python3", "-c", program, SZ3_SPLIT_CACHE="/dev/null/cache")
    assert printed == "[0 1 2]\n"

"""What the GPU runtime says when something is missing, and its cache of compiled programs."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sz3_split.errors import DeviceError
from sz3_split.gpu import compiler, driver, runtime
from sz3_split.gpu.backends import current_gpu
from sz3_split.gpu.card import Card

from support.gpu import needs_gpu


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """A folder for small programs beside the real prelude, and an empty cache."""
    folder = tmp_path / "src"
    folder.mkdir()
    (folder / "prelude.hpp").write_text((compiler.SOURCES / "common/kernel.hpp").read_text())
    monkeypatch.setattr(compiler, "SOURCES", folder)
    monkeypatch.setenv(compiler.CACHE_VARIABLE, str(tmp_path / "cache"))
    write(folder, "probe", "KERNEL(1) probe(u32* out) { *out = 1; }")
    try:
        compiler.compile_program("probe", "sm_90")
    except DeviceError as error:
        if "was not found" not in str(error):
            raise
        pytest.skip(str(error))
    return folder


def write(folder, program, text):
    (folder / f"{program}.hip").write_text(f'#include "prelude.hpp"\n{text}\n')


def test_missing_cupy_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    for call in runtime.require_gpu, current_gpu:
        with pytest.raises(DeviceError, match=r"CuPy, which is not installed.*sz3_split\[cuda13\]"):
            call()


def test_a_missing_gpu_is_explained():
    pytest.importorskip("cupy")
    program = """
import numpy
import sz3_split
sz3_split.compress(numpy.arange(3), "c", compressor="lossless", device="gpu")
"""
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
    result = subprocess.run([sys.executable, "-c", program], env=hidden, capture_output=True)
    assert b"DeviceError: no usable GPU was found" in result.stderr.splitlines()[-1]


def test_a_compile_error_names_its_file_and_line(sources):
    write(sources, "broken", "\nnonsense")
    with pytest.raises(
        DeviceError, match=r"could not compile broken for sm_90(.|\n)*broken.hip\(3"
    ):
        compiler.compile_program("broken", "sm_90")


def test_many_writers_leave_one_whole_entry_that_is_then_used(sources, tmp_path, monkeypatch):
    with ThreadPoolExecutor(4) as pool:
        codes = set(pool.map(compiler.cached_program, ["probe"] * 4, ["sm_90"] * 4))
    assert len(list((tmp_path / "cache").iterdir())) == 1
    monkeypatch.delattr(compiler, "compile_program")
    assert compiler.cached_program("probe", "sm_90") in codes


def test_a_stale_damaged_or_unwritable_cache_does_no_harm(sources, tmp_path, monkeypatch):
    code = compiler.cached_program("probe", "sm_90")
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert compiler.cached_program("probe", "sm_90") == code
    assert compiler.cached_program("probe", "sm_80") != code
    write(sources, "probe", "KERNEL(1) probe(u32* out) { *out = 2; }")
    changed = compiler.cached_program("probe", "sm_90")
    assert changed != code
    monkeypatch.setenv(compiler.CACHE_VARIABLE, str(entry / "under a file"))
    assert compiler.cached_program("probe", "sm_90") == changed


@needs_gpu
def test_floats_round_as_on_the_cpu(sources):
    """Subnormals are kept, no multiply is fused with an add, and division is exact."""
    text = """KERNEL(1) arithmetic(float (*rows)[kThreads]) {
      const u32 i = threadIdx.x;
      rows[2][i] = (rows[0][i] * rows[1][i] + rows[2][i]) / rows[1][i];
    }"""
    write(sources, "arithmetic", text)
    rows = np.random.default_rng(0).standard_normal((3, 256), np.float32)
    rows[::2, ::2] *= np.float32(1e-39)
    on_card = runtime.cupy().asarray(rows)
    module = runtime.cupy().cuda.Module()
    module.load(compiler.compile_program("arithmetic", driver._target(on_card.device.id)))
    module.get_function("arithmetic")((1,), (256,), (on_card,))
    assert on_card[2].get().tobytes() == ((rows[0] * rows[1] + rows[2]) / rows[1]).tobytes()


@needs_gpu
def test_each_thread_keeps_one_stream_of_its_own():
    def streams(local_rank):
        found = []
        for _ in range(2):
            runtime.use_card(local_rank)
            found.append(runtime.cupy().cuda.get_current_stream())
        assert runtime.cupy().cuda.Device().id == local_rank % runtime.require_gpu()
        assert found[0].is_non_blocking
        return found

    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        first, second = one.submit(streams, 0).result(), other.submit(streams, 5).result()
        assert first[0].ptr == first[1].ptr != second[0].ptr


@needs_gpu
def test_work_on_a_threads_own_stream_is_done_when_the_callers_comes_back():
    cupy = runtime.cupy()
    values = cupy.ones(1 << 26, "f4")
    with Card(0).on_own_stream():
        own = cupy.cuda.get_current_stream()
        for _ in range(200):
            values += 1
    assert own.done
    assert cupy.cuda.get_current_stream().ptr != own.ptr

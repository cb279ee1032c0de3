"""What the GPU runtime says when something is missing, and the streams of its threads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sz3_split.errors import DeviceError
from sz3_split.gpu import runtime
from sz3_split.gpu.backends import current_gpu
from sz3_split.gpu.card import Card

from support.gpu import needs_gpu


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

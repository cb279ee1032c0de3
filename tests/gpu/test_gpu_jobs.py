"""Whole jobs on the GPU give the CPU's bytes: on a card, and emulated with 32 and with 64 lanes."""

import importlib.util
import os

import numpy as np
import pytest

import sz3_split
from sz3_split.gpu import runtime, staging, streaming, tiles
from sz3_split.storage.runs import Runs

from support import COMPRESS, TYPES, bound_for, flip, harness, interrupted, read, same_bits, smooth
from support.gpu import needs_gpu
from support.hard_inputs import HARD_INPUTS

OWN = ["spline", "lossless"]
SMALL = smooth((9, 20, 30))


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setenv(streaming.KVIKIO_VARIABLE, "0")


def check_against_cpu(values, **keywords):
    """From a file to a file, both ways. Returns the summaries."""
    np.save("in.npy", values)
    sz3_split.compress("in.npy", "cpu", **keywords)
    sz3_split.decompress("cpu", "cpu.npy")
    there = sz3_split.compress("in.npy", "gpu", device="gpu", **keywords)
    back = sz3_split.decompress("gpu", "gpu.npy", device="gpu")
    assert read("gpu") == read("cpu")
    assert read("gpu.npy") == read("cpu.npy")
    return there, back


def test_interleaved_runs_are_fetched_as_few_and_put_in_their_order(cupy):
    file, fetched = np.arange(100, dtype=np.uint8), []

    def fill(extent):
        fetched.extend(zip(*extent.runs, strict=True))
        extent.data.set(np.concatenate([file[at : at + length] for at, length in fetched]))

    runs = Runs(np.array([10, 17, 90, 13, 0]), np.array([3, 1, 2, 4, 1]))
    data = tiles.from_file_order(runs, fill)
    assert fetched == [(0, 1), (10, 8), (90, 2)]
    assert data.get().tolist() == [10, 11, 12, 17, 90, 91, 13, 14, 15, 16, 0]


@pytest.mark.parametrize("compressor", OWN)
@pytest.mark.parametrize("name", HARD_INPUTS)
def test_hard_inputs(card, name, compressor):
    values, bound, keywords = HARD_INPUTS[name]
    keywords = keywords if compressor == "spline" else {}
    check_against_cpu(values, **bound_for(compressor, bound), **keywords)


@pytest.mark.parametrize("seed", range(30))
def test_random_shapes_and_settings(card, seed):
    random = np.random.default_rng(seed)
    axes = 1 + seed % 4
    values = smooth(random.integers(1, 1.5 * 3e5 ** (1 / axes), axes), random.choice(TYPES), seed)
    check_against_cpu(
        values,
        compressor="spline",
        error_bound=float(random.choice([1e-3, 0.1, 2])),
        error_mode=str(random.choice(["abs", "abs", "rel", "pwrel"])),
        entropy=str(random.choice(["none", "rans"])),
        depth=max(len(values) // 5, 1),
        threads=1 + seed % 3,
    )


@pytest.mark.parametrize(
    ("values", "keywords", "path"),
    [
        (SMALL, {"compressor": "spline"}, "pinned"),
        (SMALL.astype("f8") + 1e9, {"compressor": "spline"}, "pinned"),
        (SMALL.astype("i2"), {"compressor": "spline", "threads": 2}, "pinned"),
        (np.where(SMALL > 99, np.nan, SMALL), {"compressor": "spline"}, "pinned"),
        (SMALL, {"compressor": "lossless", "error_bound": 0}, "pinned"),
        (SMALL - 50, {"compressor": "spline", "logscale": True, "fill_value": -50}, "pinned"),
        (SMALL, {"compressor": "spline", "error_mode": "psnr", "error_bound": 50}, "pinned"),
        (SMALL.astype(">f8", order="F"), {"compressor": "spline"}, "pageable"),
        (SMALL, {"compressor": "zfp", "entropy": "rans"}, "pageable"),
    ],
    ids=[
        "floats",
        "doubles",
        "integers",
        "nan",
        "lossless",
        "log",
        "psnr",
        "big-endian",
        "entropy",
    ],
)
def test_every_stage_and_the_path_that_the_summary_names(cupy, monkeypatch, values, keywords, path):
    monkeypatch.setattr(staging, "_SLOT_SIZE", 1000)
    there, _ = check_against_cpu(values, **({"error_bound": 0.5, "depth": 4} | keywords))
    assert path in there.ran_on


@pytest.mark.parametrize("compressor", ["spline", "lossless", "zfp"])
def test_arrays_on_the_gpu(cupy, compressor):
    keywords = bound_for(compressor, 0.1) | {"depth": 4}
    sz3_split.compress(SMALL[:, ::2], "cpu", **keywords)
    summary = sz3_split.compress(cupy.asarray(SMALL)[:, ::2], "gpu", **keywords)
    assert read("gpu") == read("cpu")
    assert ("within the GPU" in summary.ran_on) == (compressor in OWN)
    for region in (None, np.s_[1:7, 2:9, 3:20]):
        wanted = sz3_split.decompress("cpu", region=region)
        for out in (cupy.empty(wanted.shape, "f4"), cupy.empty(wanted.shape[::-1], "f4").T):
            sz3_split.decompress("gpu", out, region=region)
            assert same_bits(out.get(), wanted)
    assert same_bits(
        sz3_split.decompress("gpu", device="gpu" if compressor in OWN else None),
        sz3_split.decompress("cpu"),
    )


@pytest.mark.parametrize("compressor", ["spline", "zfp"])
def test_the_lazy_array_keeps_tiles_in_both_tiers(cupy, compressor):
    sz3_split.compress(SMALL[:8], "c", error_bound=0.1, depth=2, compressor=compressor)
    wanted, tile = sz3_split.decompress("c"), SMALL[:2].nbytes
    array = sz3_split.open("c", device="gpu", gpu_cache_bytes=tile, cache_bytes=2 * tile)
    for key in (np.s_[0], np.s_[1, ::-3], np.s_[2:6, 4], np.s_[0, 1, 2:4], np.s_[[1, 0], :, 2]):
        assert isinstance(array[key], cupy.ndarray)
        assert same_bits(array[key].get(), wanted[key])
    info = array.cache_info()
    assert (info.misses, info.gpu_bytes, info.host_bytes) == (3, tile, 2 * tile)
    assert 0 < info.gpu_hits < info.hits
    assert same_bits(np.asarray(array), wanted)


def test_resume_checks_what_was_never_hashed(cupy):
    values = smooth((200, 4, 8))
    np.save("in.npy", values)
    keywords = {"compressor": "lossless", "depth": 1}
    sz3_split.compress("in.npy", "unbroken", **keywords)
    interrupted(sz3_split.compress, "in.npy", "c", after=129, device="gpu", **keywords)
    assert sz3_split.compress("in.npy", "c", resume=True, **keywords).resumed_tiles > 0
    assert read("c") == read("unbroken")

    flip(interrupted(sz3_split.decompress, "c", "out", after=129, device="gpu"), 5)
    assert sz3_split.decompress("c", "out", resume=True, device="gpu").resumed_tiles > 0
    assert read("out") == values.tobytes()

    interrupted(sz3_split.compress, "in.npy", "c", after=1, device="gpu", **keywords)
    before = os.stat("in.npy")
    flip("in.npy", 200)
    os.utime("in.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(sz3_split.UsageError, match="the input changed"):
        sz3_split.compress("in.npy", "c", resume=True, device="gpu", **keywords)


@needs_gpu
@pytest.mark.parametrize(
    ("flags", "ranks"),
    [
        (["--compressor", "spline"], 3),
        (["--compressor", "spline", "-t", 2], 4),
        (["--entropy", "rans", "-t", 2], 0),
        (["--compressor", "lossless", "-e", 0, "-t", 2], 4),
    ],
)
def test_several_processes_on_one_card(volume, flags, ranks):
    harness.succeed(*COMPRESS, "-o", "cpu", *flags)
    assert (
        "GPU"
        in harness.succeed(*COMPRESS, "-o", "gpu", *flags, "--device", "gpu", ranks=ranks)["ran_on"]
    )
    harness.succeed("decompress", "-i", "gpu", "-o", "out", "--device", "gpu", "-t", 2, ranks=ranks)
    assert read("gpu") == read("cpu")
    assert read("out") == sz3_split.decompress("cpu").tobytes()


@needs_gpu
def test_tensors_on_the_callers_stream():
    torch = pytest.importorskip("torch")
    values = smooth((40, 300, 300))
    sz3_split.compress(values * 2, "cpu", error_bound=0.1, compressor="spline")
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.tensor(values, device="cuda", requires_grad=True)
        torch.cuda._sleep(10**8)
        sz3_split.compress(tensor * 2, "gpu", error_bound=0.1, compressor="spline")
        out = torch.empty(values.shape, device="cuda")
        sz3_split.decompress("gpu", out)
        assert same_bits(out.cpu().numpy(), sz3_split.decompress("cpu"))
    assert read("gpu") == read("cpu")
    assert runtime.cupy().cuda.get_current_stream().ptr == 0


@needs_gpu
def test_out_of_gpu_memory_is_a_clear_error():
    pool = runtime.cupy().get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + (1 << 20))
    try:
        with pytest.raises(sz3_split.DeviceError, match="out of memory"):
            check_against_cpu(np.ones((64, 1024, 1024), "f4"), compressor="lossless")
    finally:
        pool.set_limit(0)


needs_kvikio = pytest.mark.skipif(
    not importlib.util.find_spec("kvikio"), reason="KvikIO is not installed"
)


@needs_gpu
@pytest.mark.parametrize("compressor", OWN)
@pytest.mark.parametrize("path", ["pinned", pytest.param("KvikIO", marks=needs_kvikio)])
def test_a_file_of_several_batches_on_either_path(monkeypatch, path, compressor):
    if path == "KvikIO":
        monkeypatch.delenv(streaming.KVIKIO_VARIABLE)
    gains = np.linspace(1, 2, 47, dtype=np.float32).reshape(-1, 1, 1, 1)
    values = (gains * smooth((7, 1001, 1000))).reshape(-1, 1001, 1000)
    summaries = check_against_cpu(values, **bound_for(compressor, 0.01))
    assert all(path in summary.ran_on for summary in summaries)

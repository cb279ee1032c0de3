"""The lazy array, its cache, and the libraries that build on it."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import dask.array
import h5py
import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import sz3_split
from sz3_split.cache import _SCORES, GpuTier, TileCache

from support import flip, harness, same_bits, smooth

TILE = 4 * 60 * 70 * 4


@pytest.fixture
def decoded(volume):
    sz3_split.compress(volume, "c.szsplit", error_bound=0.01, depth=4)
    return sz3_split.decompress("c.szsplit")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(23,), (7, 11), (7, 9, 11), (4, 5, 7, 8)])
def test_indexing_is_numpys(shape, order):
    values = smooth(shape)
    np.save("in.npy", np.asarray(values, order=order))
    sz3_split.compress("in.npy", "c", compressor="lossless", tile=(3,) * len(shape))
    array = sz3_split.open("c")

    @settings(max_examples=150)
    @given(basic_indices(shape, allow_newaxis=True) | st.just(np.int64(-1)))
    def check(key):
        assert type(array[key]) is type(values[key])
        assert same_bits(array[key], values[key])

    check()
    assert (array.shape, array.ndim, array.size, len(array)) == (
        shape,
        len(shape),
        values.size,
        shape[0],
    )
    assert same_bits(np.asarray(array), values)


@pytest.mark.parametrize(
    "key", [38, -39, (0, 0, 0, 0), True, 1.0, (..., ...), [38], [1.0], [True], ([0, 1], [0, 1, 2])]
)
def test_other_indices_are_refused(decoded, key):
    with pytest.raises(IndexError):
        sz3_split.open("c.szsplit")[key]


def test_only_touched_tiles_are_decoded(decoded):
    flip("c.szsplit", 500)
    array = sz3_split.open("c.szsplit")
    assert same_bits(array[5::16, 3], decoded[5::16, 3])
    assert array.cache_info() == sz3_split.CacheInfo(misses=3, host_bytes=2.5 * TILE)
    with pytest.raises(sz3_split.DamageError, match="tile 0"):
        array[0]


def test_it_is_read_only_and_slices_are_copies(decoded):
    with sz3_split.open("c.szsplit") as array:
        array[0][...] = 0
        assert same_bits(array[0], decoded[0])
        with pytest.raises(TypeError):
            array[0] = 0
    with pytest.raises(ValueError, match="closed"):
        array[0]


def test_a_pickle_opens_the_same_file_from_anywhere(decoded, monkeypatch, folder):
    pickled = pickle.dumps(sz3_split.open("c.szsplit"))
    monkeypatch.chdir("/")
    assert same_bits(pickle.loads(pickled)[7], decoded[7])
    sz3_split.compress(decoded + 1, folder / "c.szsplit", error_bound=0.01, depth=4)
    with pytest.raises(sz3_split.StorageError, match="replaced"):
        pickle.loads(pickled)


@pytest.mark.parametrize("tiles", [0, 2, 10])
def test_threads_share_it_within_its_budget(decoded, tiles):
    array = sz3_split.open("c.szsplit", cache_bytes=tiles * TILE)
    planes = np.random.default_rng(0).integers(0, 38, 300).tolist()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda z: same_bits(array[z], decoded[z]), planes))
    info = array.cache_info()
    assert info.hits + info.misses == 300
    assert info.host_bytes <= tiles * TILE
    assert tiles < 10 or info.misses == 10


@pytest.mark.parametrize(
    ("eviction", "evicted"),
    [("lru", 0), ("lfu", 2), ("epoch-lru", 3), ("epoch-lfu", 4), (lambda use: -use.tile, 5)],
)
def test_eviction(decoded, eviction, evicted):
    array = sz3_split.open("c.szsplit", cache_bytes=6 * TILE, eviction=eviction)
    for epoch, tiles in ((5, [1, 1, 0, 0, 2, 1, 5]), (4, [3, 3, 4]), (5, [])):
        array.epoch = epoch
        for tile in tiles:
            array[4 * tile]
    array[4 * 6]
    for tile in {0, 1, 2, 3, 4, 5} - {evicted}:
        array[4 * tile]
    assert array.cache_info().misses == 7


def test_the_host_takes_what_the_first_tier_evicts():
    cache = TileCache(16, "lru", GpuTier(8, upload=np.negative, download=np.negative))
    for tile in (1, 2, 3, 1, 1, 4, 2):
        assert cache.get(tile, lambda tile: np.array([float(tile)])) == tile
    assert cache.info() == sz3_split.CacheInfo(
        hits=2, gpu_hits=1, misses=5, host_bytes=16, gpu_bytes=8
    )


def test_dask(decoded):
    array = sz3_split.open("c.szsplit")
    lazy = dask.array.from_array(array, chunks=array.chunks)
    assert array.cache_info().misses == 0
    assert same_bits(lazy[3:30].max(axis=0).compute(), decoded[3:30].max(axis=0))


def test_xarray_is_lazy_and_decodes_cf():
    values = smooth((12, 20, 30), "i2")
    values[:, 0] = -99
    with h5py.File("in.h5", "w") as file:
        file["t"] = values
        file["t"].attrs.update(_FillValue=np.int16(-99), scale_factor=[0.5], units=np.bytes_(b"K"))
        for axis, name in zip(file["t"].dims, ("time", "lat", "lon"), strict=True):
            axis.label = name
    sz3_split.compress("in.h5", "c.szsplit", error_bound=0, depth=4, dataset="t")
    first = sz3_split.open("c.szsplit")._container.locate(0)
    flip("c.szsplit", first.offset + 30)
    wanted = np.where(values == -99, np.nan, values / 2)
    for keywords in ({"engine": "sz3_split"}, {"chunks": {}}):
        with xarray.open_dataset("c.szsplit", **keywords) as dataset:
            assert (dataset["t"].dims, dataset["t"].attrs) == (
                ("time", "lat", "lon"),
                {"units": "K"},
            )
            np.testing.assert_array_equal(dataset["t"].isel(time=[9, 5]), wanted[[9, 5]])
            with pytest.raises(sz3_split.DamageError):
                dataset.load()


def test_evicting_does_not_score_every_tile(monkeypatch):
    scored = []
    monkeypatch.setitem(_SCORES, "lru", lambda use: scored.append(use) or use.last_used)
    tiles = TileCache(500, "lru", None)
    for tile in range(2000):
        tiles.get(tile, lambda _: np.zeros(1, "u1"))
    assert len(scored) <= 2000
    assert tiles.get_if_all_present(list(range(1500, 2000)))


@pytest.mark.parametrize("eviction", _SCORES)
def test_the_named_evictions_drop_the_tile_with_the_lowest_score(eviction):
    named = TileCache(8, eviction, None)
    scanning = TileCache(8, lambda use: _SCORES[eviction](use), None)
    for epoch, tile in np.random.default_rng(0).integers(0, (3, 20), (2000, 2)).tolist():
        for tiles in (named, scanning):
            tiles.epoch = epoch
            tiles.get(tile, lambda _: np.zeros(1, "u1"))
        assert named.info() == scanning.info()


FORK_WHILE_SLICING = """
import os, signal, threading, numpy as np, sz3_split

sz3_split.compress(np.arange(99.0), "c", error_bound=0, compressor="lossless")
array = sz3_split.open("c")
load, is_loading = array._load, threading.Event()
array._load = lambda *_: (is_loading.set(), threading.Event().wait())
threading.Thread(target=lambda: array[5], daemon=True).start()
is_loading.wait()
array._load = load
with array._cache._lock, array._container.file._opening:
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(0 if array[5] == 5 else 1)
assert os.wait()[1] == 0
"""


def test_a_child_reads_though_another_thread_was_slicing_at_the_fork():
    done = harness.finish(harness.start([sys.executable, "-c", FORK_WHILE_SLICING]))
    assert done.returncode == 0, done.stderr


def test_closed_xarray_datasets_hold_no_descriptors_and_stay_readable():
    sz3_split.compress(np.arange(9.0), "c", error_bound=0)
    before, kept = len(os.listdir("/proc/self/fd")), []
    for _ in range(30):
        with xarray.open_dataset("c", engine="sz3_split") as dataset:
            assert dataset["data"][3] == 3
            kept.append(dataset)
    assert len(os.listdir("/proc/self/fd")) <= before
    assert kept[0]["data"][4] == 4


def test_xarray_can_write_what_it_has_opened_and_knows_the_home_folder(folder, monkeypatch):
    with h5py.File("in.h5", "w") as file:
        file["t"] = np.arange(9.0)
        file["t"].attrs.update(
            names=["a", "bc"],
            codes=np.array([b"x", b"y"]),
            none=h5py.Empty("f4"),
            no=h5py.Empty("S1"),
        )
    monkeypatch.setenv("HOME", str(folder))
    sz3_split.compress("~/in.h5", "~/c", error_bound=0)
    xarray.open_dataset("~/c", engine="sz3_split").to_netcdf("out.nc")
    with xarray.open_dataset("out.nc") as dataset:
        found = {name: list(value) for name, value in dataset["t"].attrs.items()}
    assert found == {"names": ["a", "bc"], "codes": ["x", "y"], "none": [], "no": []}


LISTS = [
    [5, 1, -1, 5],
    [],
    (slice(None), [59, 0]),
    (slice(None, None, -3), 7, np.array([[3, 69], [0, 3]], "u1")),
    (3, slice(2, 50, 7), [9, 68]),
    (slice(None), [1, 40, 2], [60, 0, 60]),
    (slice(4), [1, 40], ..., [60, 0]),
    (None, [[0], [37]], None, slice(None), [1, 2, 69]),
    (..., np.arange(70) % 9 == 0),
    (slice(1, 3), np.add.outer(np.arange(60), np.arange(70)) % 31 == 0),
    (range(0, 38, 9), slice(0)),
]


@pytest.mark.parametrize("key", LISTS, ids=map(str, range(len(LISTS))))
@pytest.mark.parametrize("order", "CF")
def test_lists_of_indices_work_as_in_numpy(key, order):
    np.save("in.npy", np.asarray(values := smooth((38, 60, 70)), order=order))
    sz3_split.compress("in.npy", "c", error_bound=0, tile=(16, 25, 32))
    for keywords in ({}, {"cache_bytes": 0, "threads": 2}):
        assert same_bits(sz3_split.open("c", **keywords)[key], values[key])


def test_a_list_decodes_only_the_tiles_of_its_points():
    sz3_split.compress(smooth((38, 60, 70)), "c", error_bound=0, tile=(16, 25, 32))
    with sz3_split.open("c") as array:
        array[[0, 37, 1], [0, 59, 1], [0, 69, 1]]
        assert array.cache_info().misses == 2

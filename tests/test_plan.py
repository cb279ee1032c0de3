"""The cut into tiles, and where a box lies in a file."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sz3_split.formats.target import Placement
from sz3_split.plan import Box, Plan, default_depth, merged, plan_layers, region_text
from sz3_split.storage.runs import Extent, Runs

small_shapes = st.lists(st.integers(1, 9), min_size=1, max_size=4).map(tuple)


@st.composite
def boxes(draw):
    shape = draw(small_shapes)
    start = tuple(draw(st.integers(0, length - 1)) for length in shape)
    lengths = tuple(
        draw(st.integers(1, whole - at)) for at, whole in zip(start, shape, strict=True)
    )
    return shape, Box(start, lengths)


@given(
    st.lists(st.integers(1, 10**6), min_size=1, max_size=4).map(tuple),
    st.integers(1, 10**7),
    st.sampled_from([4, 8]),
)
def test_no_tile_outgrows_the_limit(shape, depth, width):
    tile = plan_layers(shape, depth, width).tile_shape
    assert math.prod(tile) * width <= {4: 16 << 20, 8: 20 << 20}[width]
    assert all(
        part == whole or part % 4 == 0 for part, whole in zip(tile[1:], shape[1:], strict=True)
    )


@pytest.mark.parametrize(
    ("shape", "depth", "width", "tile"),
    [
        ((512, 512, 512), 32, 4, (32, 128, 512)),
        ((1536, 7680, 10240), 4, 8, (4, 64, 10240)),
        ((1536, 7680, 10240), 32, 4, (32, 128, 1024)),
        ((30, 192, 288), 32, 4, (30, 192, 288)),
        ((1, 50_000, 1000), 32, 4, (1, 2096, 1000)),
        ((32, 260, 512), 32, 4, (32, 88, 512)),
    ],
)
def test_tile_shapes(shape, depth, width, tile):
    assert plan_layers(shape, depth, width).tile_shape == tile


def test_the_default_depth_grows_where_planes_are_small():
    depths = [default_depth(shape) for shape in [(512, 512, 512), (9999, 64, 64), (10**9,)]]
    assert depths == [32, 512, 2**21]


@given(boxes(), st.data())
def test_tiles_cover_the_volume_once_and_are_found_by_box(case, data):
    shape, box = case
    plan = Plan(shape, tuple(data.draw(st.integers(1, length)) for length in shape))
    owners = np.full(shape, -1)
    for tile in range(plan.tile_count):
        assert (owners[plan.box(tile).slices] == -1).all()
        owners[plan.box(tile).slices] = tile
    assert owners.min() == 0
    assert plan.tiles_touching(box).tolist() == np.unique(owners[box.slices]).tolist()


def gathered(data, runs):
    return b"".join(data[at : at + length] for at, length in zip(*runs, strict=True))


@given(boxes(), st.booleans())
def test_runs_address_a_box(case, transposes):
    shape, box = case
    volume = np.arange(math.prod(shape), dtype="u2").reshape(shape)
    file = b"head" + (volume.T if transposes else volume).tobytes()
    extent = Placement(shape, volume.dtype, 4, transposes=transposes).extent(
        box, volume[box.slices]
    )
    assert gathered(file, extent.runs) == extent.data.tobytes()


@given(boxes(), st.integers(1, 40), st.integers(2, 5))
def test_dealing_gives_each_owner_its_own_stripes_and_loses_nothing(case, stripe, owners):
    shape, box = case
    file = np.random.default_rng(0).bytes(3 * math.prod(shape))
    runs = Runs.of_box(box, shape, 3)
    shares = Extent(runs, np.frombuffer(gathered(file, runs), np.uint8)).deal(stripe, owners)
    places = []
    for owner, share in shares.items():
        assert gathered(file, share.runs) == share.data.tobytes()
        own = [at + step for at, length in zip(*share.runs, strict=True) for step in range(length)]
        assert {place // stripe % owners for place in own} == {owner}
        places += own
    assert sorted(places) == [
        at + n for at, length in zip(*runs, strict=True) for n in range(length)
    ]


def test_neighbouring_regions_are_merged():
    plan = Plan((6, 4, 4), (2, 2, 2))
    lost = merged([plan.box(tile).slices for tile in (0, 3, 6, 7, *range(8, 12))])
    assert list(map(region_text, lost)) == [
        "0:2 0:2 0:2",
        "2:4 2:4 0:2",
        "0:4 2:4 2:4",
        "0:4 0:4 4:6",
    ]
    everything = merged([plan.box(tile).slices for tile in range(plan.tile_count)])
    assert everything == [Box.whole(plan.shape).slices]

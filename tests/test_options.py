"""One table of options, which every door follows and spells in its own way."""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import sz3_split
from sz3_split import options
from sz3_split.choices import MODE_CODES
from sz3_split.requests import goals
from sz3_split.requests.chunk_options import ChunkOptions
from sz3_split.requests.request import Request

from support import refusal, smooth

FUNCTIONS = ["compress", "decompress", "repack", "verify", "encode", "decode", "open"]
# These are not options of the command line.
OTHERS = {"dims", "attrs", "offset", "progress", "cache_bytes", "gpu_cache_bytes", "eviction"}


def keywords_of(function):
    parameters = inspect.signature(function).parameters.values()
    return {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_keyword_is_in_the_table(name):
    assert keywords_of(getattr(sz3_split, name)).keys() <= options.BY_NAME.keys() | OTHERS


def test_the_doors_take_whole_groups_with_their_defaults():
    for function, group in (
        (sz3_split.compress, (*options.OF_CODING, *options.OF_INPUTS, *options.OF_JOBS)),
        (sz3_split.encode, [one for one in options.OF_FRAMES if one is not options.COMPRESSOR]),
        (ChunkOptions, [one for one in options.OF_CHUNKS if one is not options.ERROR_BOUND]),
    ):
        assert {one.name: one.default for one in group}.items() <= keywords_of(function).items()
    assert {field.name for field in dataclasses.fields(Request)[2:]} <= options.BY_NAME.keys()


def test_each_stored_mode_has_a_goal():
    kinds = [one for one in vars(goals).values() if isinstance(one, type) and "mode" in vars(one)]
    assert sorted(kind.mode for kind in kinds) == sorted(MODE_CODES)


def test_each_door_spells_an_option_its_own_way():
    smooth((4, 5, 6)).tofile("in.f32")
    flags = ["-d", 6, 5, 4, "-e", 1, "--logscale", "--error-mode", "rel"]
    assert "--logscale does not go with --error-mode rel;" in refusal("compress", "in.f32", *flags)
    with pytest.raises(
        sz3_split.UsageError, match="logscale=True does not go with error_mode='rel';"
    ):
        sz3_split.encode(smooth((9,)), error_bound=1, logscale=True, error_mode="rel")
    assert "but -d 7 5 4 of float32" in refusal("compress", "in.f32", "-d", 7, 5, 4, "-e", 1)
    with pytest.raises(sz3_split.UsageError, match=r"but shape=\(4, 5, 7\) of float32"):
        sz3_split.compress("in.f32", "c", shape=(4, 5, 7), error_bound=1)


@pytest.mark.slow
def test_mypy_keeps_an_unsettled_bound_from_a_coder():
    pytest.importorskip("mypy")
    Path("wrong.py").write_text(
        "from sz3_split.requests.collection import PlannedVolume\n"
        "from sz3_split.tiles.coder import TileCoder\n"
        "def code(volume: PlannedVolume) -> None:\n"
        "    TileCoder(volume.coding.settled(0.1))\n"
        "    TileCoder(volume.coding)\n"
    )
    root = Path(sz3_split.__file__).parents[1]
    Path("mypy.ini").write_text(f"[mypy]\nmypy_path = {root}\nfollow_imports = silent\n")
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "wrong.py"], capture_output=True, text=True, check=False
    )
    (error,) = [line for line in done.stdout.splitlines() if "error:" in line]
    assert error.startswith("wrong.py:5:")
    assert 'expected "Settings"' in error

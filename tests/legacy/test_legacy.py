"""Files and programs of the C++ tool. It wrote files/ here, from synthetic fields."""

import hashlib
import importlib.util
import json
import lzma
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import sz3py

import sz3_split
from sz3_split.legacy.isolation import Decoder

from support import COMPRESS, flip, harness, listing, read, refusal

FOLDER = Path(__file__).parent / "files"
CASES = json.loads((FOLDER / "cases.json").read_text())
SHAPE = (19, 24, 40)


def decompress(name, *more, **running):
    arguments = ["-i", FOLDER / f"{name}.szsplit", "-o", "out", *CASES[name]["flags"].split()]
    return harness.succeed("decompress", *arguments, *more, **running)


def old_output(name):
    return np.frombuffer(lzma.decompress(read(FOLDER / f"{name}.out.xz")), "f4").reshape(SHAPE)


@pytest.mark.parametrize("name", [name for name in CASES if "sha256" in CASES[name]])
def test_the_output_is_the_old_tools(name):
    assert "check the result" in decompress(name)["warnings"][0]
    assert hashlib.sha256(read("out")).hexdigest() == CASES[name]["sha256"]


@pytest.mark.parametrize("running", [{}, pytest.param({"ranks": 3}, marks=pytest.mark.mpi)])
def test_in_parallel(running):
    decompress("layer_header", "-t", 2, **running)
    assert hashlib.sha256(read("out")).hexdigest() == CASES["layer_header"]["sha256"]


def test_log_scale_agrees_to_the_last_place():
    decompress("layer_log")
    np.testing.assert_array_max_ulp(
        np.fromfile("out", "f4").reshape(SHAPE), old_output("layer_log")
    )


def test_zfp_agrees_but_for_its_last_block_and_says_so():
    assert "last blocks are wrong" in decompress("zfp_layer")["warnings"][1]
    differs = np.fromfile("out", "f4").reshape(SHAPE) != old_output("zfp_layer")
    differs[:, -4:, -4:] = False
    assert not differs.any()


@pytest.mark.parametrize(
    ("name", "keywords", "words"),
    [
        ("layer_d4", {"shape": None}, "give the flags"),
        ("layer_d4", {"shape": (20, 24, 40)}, r"does not fit shape=\(20, 24, 40\)"),
        ("layer_d4", {"compressor": "zfp", "depth": 4}, "other flags"),
        ("layer_header", {}, "`header_size`"),
        ("layer_log", {"dtype": "f8"}, "values of 4 bytes"),
        ("zfp_layer", {}, "`compressor`"),
        ("zfp_layer", {"compressor": "zfp"}, "depth=1"),
        ("zfp_layer", {"compressor": "zfp", "depth": 4, "shape": (19, 12, 40)}, "does not fit"),
        ("layer_d4", {"region": np.s_[:, :, :]}, "`region`"),
    ],
)
def test_wrong_flags_are_refused(name, keywords, words):
    with pytest.raises(sz3_split.Error, match=words):
        sz3_split.decompress(FOLDER / f"{name}.szsplit", "out", **({"shape": SHAPE} | keywords))
    assert listing() == []


@pytest.mark.parametrize("name", ["layer_d4", "direct", "v012_direct"])
def test_a_cut_or_damaged_file_is_one_message(name):
    data = read(FOLDER / f"{name}.szsplit")
    Path("cut").write_bytes(data[:-100])
    Path("damaged").write_bytes(data)
    flip("damaged", data.index(b"\x28\xb5\x2f\xfd"))
    for path in ("cut", "damaged"):
        assert "damaged" in refusal("decompress", "-i", path, "-o", "out", "-d", 40, 24, 19)


def test_a_crashing_decoder_is_an_error(monkeypatch):
    decode = Decoder.decode

    def crash(self, *arguments):
        os.kill(self._process.pid, signal.SIGSEGV)
        return decode(self, *arguments)

    monkeypatch.setattr(Decoder, "decode", crash)
    with pytest.raises(sz3_split.DamageError, match=r"chunk 0 .* crashed"):
        sz3_split.decompress(FOLDER / "layer_d4.szsplit", shape=SHAPE)


def test_a_path_object_in_sys_path_is_no_damage(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, Path("scripts")])
    sz3_split.decompress(FOLDER / "layer_d4.szsplit", "out", shape=SHAPE)
    assert hashlib.sha256(read("out")).hexdigest() == CASES["layer_d4"]["sha256"]


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(sz3_split.Error, match=r"sz3_split\[legacy\]"):
        sz3_split.decompress(FOLDER / "layer_d4.szsplit", shape=SHAPE)


OLD_PROGRAM = """
import sz3py
flags = ["-d", "70", "60", "38", "-e", "0.01", "--mode", "layer", "--depth", "4", *{}]
sz3py.compress(["compress", "-i", "in.f32", "-o", "c", *flags])
sz3py.decompress(["decompress", "-i", "c", "-o", "out", *flags])
sz3py.safeMPIFinalize()
sz3py.safeMPIFinalize()
"""


@pytest.mark.parametrize("ranks", [0, pytest.param(4, marks=pytest.mark.mpi)])
def test_a_program_for_the_old_binding(volume, ranks):
    launcher, flags = ([*harness.MPIRUN, "-n", ranks], ["--mpi"]) if ranks else ([], [])
    program = OLD_PROGRAM.format([*flags, "--threads", "2"])
    done = harness.finish(harness.start([*launcher, sys.executable, "-c", program]))
    assert (done.returncode, done.stdout.count("ratio")) == (0, 2), done.stderr
    assert sz3_split.verify("c", "in.f32").bound_holds
    assert read("out") == sz3_split.decompress("c").tobytes()


def test_the_old_binding_raises(volume):
    with pytest.raises(sz3_split.UsageError, match="--depth"):
        sz3py.compress([*COMPRESS, "-o", "c", "--depth", "x"])

"""Damage is refused, naming the tile, and salvage recovers all that is sound."""

import dataclasses
import json
import resource
import struct
from pathlib import Path

import numpy as np
import pytest
import xxhash

import sz3_split
from sz3_split.codecs import load_codec, sz3, sz3_probes
from sz3_split.container.reader import Container
from sz3_split.plan import Plan
from sz3_split.storage.files import InputFile

from support import COMPRESS, flip, harness, listing, read, refusal, same_bits, smooth


@dataclasses.dataclass
class Sample:
    data: bytes
    decoded: np.ndarray
    container: Container

    def record(self, tile):
        _, offset, size, _ = self.container.locate(tile)
        return range(offset, offset + size)

    @property
    def index(self):
        return self.record(9).stop


@pytest.fixture
def sample(volume):
    sz3_split.compress(volume, "sound", error_bound=0.01, depth=4, compressor="sz3")
    return Sample(read("sound"), sz3_split.decompress("sound"), Container(InputFile("sound")))


def wiped(data, *stretches):
    data = bytearray(data)
    for stretch in stretches:
        data[stretch.start : stretch.stop] = bytes(len(stretch))
    return bytes(data)


@pytest.mark.parametrize("command", [["decompress", "-fo", "out"], ["verify"], ["verify", "-t", 2]])
@pytest.mark.parametrize("where", [0, 5, 30, -1])
def test_a_flipped_bit_names_the_tile(sample, command, where):
    Path("out").write_text("earlier")
    flip("sound", sample.record(6)[where])
    assert "tile 6 (region 0:70 0:60 24:28)" in refusal(*command, "-i", "sound")
    assert read("out") == b"earlier"
    assert listing() == ["in.f32", "out", "sound"]


def test_a_cut_file_names_the_tile(sample):
    Path("cut").write_bytes(sample.data[: sample.record(3)[100]])
    assert "cut short in tile 3" in refusal("decompress", "-i", "cut", "-o", "out")
    assert "cut short in tile 3" in refusal("info", "-i", "cut")


def test_trailing_bytes_are_refused(sample):
    Path("long").write_bytes(sample.data + b"\0")
    with pytest.raises(sz3_split.DamageError, match="1 bytes too many"):
        sz3_split.verify("long")


def test_swapped_records_are_refused():
    sz3_split.compress(np.repeat(np.arange(4.0), 8), "c", error_bound=0, depth=8)
    data, (_, offset, size, _) = read("c"), Container(InputFile("c")).locate(1)
    first, second = data[offset : offset + size], data[offset + size : offset + 2 * size]
    Path("c").write_bytes(data[:offset] + second + first + data[offset + 2 * size :])
    with pytest.raises(sz3_split.DamageError, match="tile 1"):
        sz3_split.decompress("c")


def test_a_record_from_a_container_of_the_same_settings_is_refused():
    for name, start in (("a", 1), ("b", 9)):
        sz3_split.compress(np.repeat(np.arange(4.0) + start, 8), name, error_bound=0, depth=8)
    _, offset, size, _ = Container(InputFile("a")).locate(2)
    a, b = read("a"), read("b")
    Path("a").write_bytes(a[:offset] + b[offset : offset + size] + a[offset + size :])
    for check in (sz3_split.decompress, sz3_split.verify, lambda path: sz3_split.open(path)[17]):
        with pytest.raises(sz3_split.DamageError, match=r"tile 2 .*another container"):
            check("a")
    assert sz3_split.decompress("a", "out", salvage=True).lost == ((slice(16, 24),),)


def test_a_lost_region_is_named_as_region_takes_it():
    np.save("in.npy", np.asfortranarray(smooth((5, 6, 12))))
    sz3_split.compress("in.npy", "c", error_bound=0.1, depth=4)
    flip("c", Container(InputFile("c")).locate(1).offset + 30)
    assert "region 4:8 0:6 0:5" in refusal("verify", "-i", "c")
    done = harness.run(
        "decompress", "-i", "c", "-o", "out", "--salvage", "--json", "--region", "2:9,:,:"
    )
    assert "lost region 4:8 0:6 0:5" in done.stderr
    assert json.loads(done.stdout)["lost"] == [[[0, 5], [0, 6], [4, 8]]]


WRECKS = {
    "sound": lambda s: (s.data, []),
    "header": lambda s: (wiped(s.data, range(50)), []),
    "index": lambda s: (wiped(s.data, range(s.index, s.index + 30)), []),
    "footer": lambda s: (s.data[: s.index], []),
    "header and index": lambda s: (wiped(s.data, range(9), range(s.index, s.index + 30)), []),
    "head": lambda s: (wiped(s.data, s.record(4)[:24]), []),
    "heads and footer": lambda s: (wiped(s.data, s.record(0)[:24], s.record(4)[:24])[:-9], []),
    "last head and index": lambda s: (
        wiped(s.data, s.record(9)[:24], range(s.index, s.index + 9)),
        [],
    ),
    "last head and footer": lambda s: (wiped(s.data, s.record(9)[:24])[:-9], []),
    "neighbouring heads and footer": lambda s: (
        wiped(s.data, s.record(3)[:24], s.record(4)[:24])[:-9],
        [],
    ),
    "every head": lambda s: (wiped(s.data, *(s.record(n)[:24] for n in range(10)))[:-9], []),
    "tail": lambda s: (wiped(s.data, s.record(2)[-12:-8]), []),
    "payload": lambda s: (wiped(s.data, s.record(2)[40:50]), [2]),
    "a stretch": lambda s: (wiped(s.data, range(s.record(2)[99], s.record(4)[9]))[:-1], [2, 3]),
    "cut": lambda s: (s.data[: s.record(7)[-2]], [7, 8, 9]),
    "bytes dropped": lambda s: (s.data[: s.record(5)[50]] + s.data[s.record(5)[900] :], [5]),
    "bytes added": lambda s: (
        s.data[: s.record(5)[50]] + bytes(7) + s.data[s.record(5)[50] :],
        [5],
    ),
    "start dropped": lambda s: (s.data[s.record(1)[9] :], [0, 1]),
}


@pytest.mark.parametrize("name", WRECKS)
def test_salvage_recovers_every_sound_tile(sample, name):
    data, lost = WRECKS[name](sample)
    Path("wreck").write_bytes(data)
    out = np.empty_like(sample.decoded)
    summary = sz3_split.decompress("wreck", out, salvage=True)
    assert [region[0].start // 4 for region in summary.lost] == lost
    assert bool(summary.lost or summary.warnings) == (name != "sound")
    for region in summary.lost:
        sample.decoded[region] = np.nan
    assert same_bits(out, sample.decoded)


@pytest.mark.parametrize("running", [{}, pytest.param({"ranks": 3}, marks=pytest.mark.mpi)])
def test_salvage_lists_what_is_lost_and_fails(sample, running):
    flip("sound", sample.record(9)[77])
    done = harness.run("decompress", "-i", "sound", "-o", "out", "--salvage", "-q", **running)
    assert done.returncode == 1
    assert done.stderr.count("lost region 0:70 0:60 36:38") == 1
    assert np.isnan(np.fromfile("out", "f4")).sum() == 2 * 60 * 70


def test_salvage_into_a_new_array_warns_and_fills_integers():
    sz3_split.compress(smooth((8, 9, 9), "i2"), "c", error_bound=0, depth=4, fill_value=-7)
    flip("c", Container(InputFile("c")).locate(1).offset + 30)
    with pytest.warns(UserWarning, match="lost the region"):
        assert (sz3_split.decompress("c", salvage=True)[4:] == -7).all()


def test_salvage_needs_one_header(sample):
    Path("wreck").write_bytes(sample.data[9:-9])
    assert "neither end" in refusal("decompress", "-i", "wreck", "-o", "out", "--salvage")


def resealed(packed):
    body = packed[:8] + struct.pack("<Q", len(packed)) + packed[16:-8]
    return body + struct.pack("<Q", xxhash.xxh3_64_intdigest(body))


@pytest.mark.parametrize("salvage", [[], ["--salvage"]])
@pytest.mark.parametrize(
    ("shape", "tile"),
    [
        ((2**62, 2**62, 2**62), (4, 60, 70)),
        ((2**20, 2**20, 2**8), (1, 1, 1)),
        ((2**16, 2**16, 2**16), (2**16, 2**16, 2**16)),
        ((2**13, 2**12, 2**12), (2**13, 2**12, 2**12)),
        ((2**26, 2**11, 2**11), (1, 2**11, 2**11)),
    ],
)
def test_absurd_sizes_are_refused_at_once_under_a_memory_cap(sample, shape, tile, salvage):
    header = sample.container.header
    layout = dataclasses.replace(header.volumes[0].layout, shape=shape)
    volume = dataclasses.replace(header.volumes[0], layout=layout, plan=Plan(shape, tile))
    packed = dataclasses.replace(header, volumes=(volume,)).packed
    Path("forged").write_bytes(packed + sample.data[len(packed) : -len(packed)] + packed)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    message = refusal(
        "decompress", "-i", "forged", "-o", "out", *salvage, preexec_fn=cap, patience=20
    )
    assert "forged" in message
    assert "out" not in listing()


@pytest.mark.parametrize(
    ("offset", "value", "feature"),
    [
        (16, 4, "format version 4"),
        (19, 9, "compressor 9"),
        (20, 7, "version 7 of compressor 0"),
        (22, 64, "flags"),
    ],
)
def test_what_a_later_release_wrote_is_refused_as_such(sample, offset, value, feature):
    packed = bytearray(sample.container.header.packed)
    packed[offset] = value
    Path("later").write_bytes(resealed(bytes(packed)) + sample.data[len(packed) :])
    with pytest.raises(sz3_split.Error, match=f"{feature}.*upgrade"):
        sz3_split.decompress("later")


@pytest.mark.parametrize(("tag", "readable"), [(100, True), (101, False)])
def test_unknown_fields_are_skipped_only_if_even(volume, monkeypatch, tag, readable):
    from sz3_split.container.header import Header

    plain = Header.packed.func
    field = struct.pack("<HQ", tag, 3) + b"new"
    with monkeypatch.context() as patch:
        patch.setattr(
            Header, "packed", property(lambda h: resealed(plain(h)[:-8] + field + bytes(8)))
        )
        sz3_split.compress(volume, "later", error_bound=0)
    if readable:
        assert same_bits(sz3_split.decompress("later"), volume)
    else:
        with pytest.raises(sz3_split.Error, match="header field 101"):
            sz3_split.decompress("later")


def test_a_pysz_that_decodes_differently_is_not_used(volume, monkeypatch):
    stream, known_hash = sz3_probes.PROBES["int64"]
    monkeypatch.setitem(sz3_probes.PROBES, "int64", (stream, known_hash + 1))
    load_codec.cache_clear()
    with pytest.raises(sz3_split.Error, match="pysz decodes a known int64 stream wrongly"):
        sz3_split.compress(volume, "c", error_bound=1, compressor="sz3")


def test_verify_reports_errors_and_a_broken_bound(volume):
    harness.succeed(*COMPRESS, "-o", "c")
    found = harness.succeed("verify", "-i", "c", "--original", "in.f32", "-t", 2)
    errors = sz3_split.decompress("c").astype(float) - volume
    assert found["bound_holds"]
    assert found["max_error"] == np.abs(errors).max()
    assert found["psnr"] == pytest.approx(10 * np.log10(np.ptp(volume) ** 2 / np.mean(errors**2)))

    volume[3, 4, 5:7] += 1
    volume[30, 0, 0] = np.nan
    volume.tofile("in.f32")
    assert not sz3_split.verify("c", "in.f32")
    assert "3 values are outside the bound" in refusal("verify", "-i", "c", "--original", "in.f32")


def test_compress_verify_catches_a_bad_write(volume, faults):
    Path("c").write_text("earlier")
    env = faults(path=".partial", corrupt_at=3000)
    assert "is damaged at tile 0" in refusal(*COMPRESS, "-fo", "c", "--verify", env=env)
    assert read("c") == b"earlier"
    assert (
        "checked against the input"
        in harness.succeed(*COMPRESS, "-fo", "c", "--verify")["notes"][1]
    )


def test_compress_verify_catches_a_codec_that_breaks_its_word(volume, monkeypatch):
    honest = sz3.Sz3.encode
    monkeypatch.setattr(sz3.Sz3, "encode", lambda self, values, bound: honest(self, values, 1.0))
    with pytest.raises(sz3_split.DamageError, match="outside the bound"):
        sz3_split.compress(volume, "c", error_bound=0.01, compressor="sz3", verify=True)
    assert listing() == ["in.f32"]

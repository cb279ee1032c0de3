"""Compare the spline codec with plain SZ3, ZFP and SPERR, in memory and on one core.

It runs on every volume in SZ3_SPLIT_DATA that has no fill values, at three bounds and two depths.
The peers and bare spline code whole layers, with nothing around their streams. Spline's time is
that of the whole tile coder, in a job's batches, and its size that of a real container. Each time
is the best of several turns.
SPERR needs hdf5plugin, and the plot needs matplotlib.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import hdf5plugin
import numpy as np
import zfpy
from pysz import sz, szConfig

import sz3_split
from sz3_split.arrays import Array, join
from sz3_split.codec_table import NEWEST
from sz3_split.codecs import load_codec
from sz3_split.codecs.interface import Field, Stream
from sz3_split.core.binding.memory import keep_freed_memory
from sz3_split.plan import plan_layers
from sz3_split.settings import Settings
from sz3_split.tiles.coder import TileCoder

from support import harness

RELATIVE_BOUNDS = (1e-2, 1e-3, 1e-4)
DEPTHS = (32, 4)
BASELINE, BARE = "SZ3", "bare spline"


class Case(NamedTuple):
    volume: Array
    depth: int
    bound: float

    def layers(self, integers_as: type) -> list[Array]:
        whole = self.volume if self.volume.dtype.kind == "f" else self.volume.astype(integers_as)
        return [whole[first : first + self.depth] for first in range(0, len(whole), self.depth)]


class Contender(NamedTuple):
    """`decode` takes what `encode` gives, and returns the `pieces` again."""

    pieces: list[Array]
    encode: Callable[[], Any]
    decode: Callable[[Any], Sequence[Array]]
    size: Callable[[Any], int] = lambda streams: sum(map(len, streams))


def spline(case: Case) -> Contender:
    settings = Settings(case.volume.dtype, NEWEST["spline"], case.bound)
    coder = TileCoder(settings)
    plan = plan_layers(case.volume.shape, case.depth, settings.work_width)
    boxes = map(plan.box, range(plan.tile_count))
    tiles = [np.ascontiguousarray(case.volume[box.slices]) for box in boxes]

    def container_size(_: object) -> int:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "volume.szsplit")
            sz3_split.compress(
                case.volume, path, compressor="spline", error_bound=case.bound, depth=case.depth
            )
            return path.stat().st_size

    size = coder.batch_size(plan)
    batches = [tiles[first : first + size] for first in range(0, len(tiles), size)]
    shapes = [[tile.shape for tile in batch] for batch in batches]
    return Contender(
        tiles,
        lambda: [list(map(join, coder.encode(batch))) for batch in batches],
        lambda coded: [tile for batch in map(coder.decode, coded, shapes) for tile in batch],
        container_size,
    )


def bare_spline(case: Case) -> Contender:
    layers, codec = case.layers(np.int32), load_codec(NEWEST["spline"], "cpu")
    bound = case.bound if case.volume.dtype.kind == "f" else math.floor(case.bound)
    return Contender(
        layers,
        lambda: codec.encode([Field(layer, bound) for layer in layers]),
        lambda streams: codec.decode(
            [Stream(data, at.shape, at.dtype) for data, at in zip(streams, layers, strict=True)]
        ),
    )


def sz3(case: Case) -> Contender:
    layers = case.layers(np.int32)
    config = szConfig()
    config.errorBoundMode, config.absErrorBound = 0, case.bound
    return Contender(
        layers,
        lambda: [sz.compress(layer, config)[0] for layer in layers],
        lambda streams: [
            sz.decompress(stream, layer.dtype, layer.shape)[0]
            for stream, layer in zip(streams, layers, strict=True)
        ],
    )


def zfp(case: Case) -> Contender:
    layers = case.layers(np.float32)
    return Contender(
        layers,
        lambda: [zfpy.compress_numpy(layer, tolerance=case.bound) for layer in layers],
        lambda streams: [zfpy.decompress_numpy(stream) for stream in streams],
    )


def sperr(case: Case) -> Contender:
    layers = case.layers(np.float32)
    # Without a chunk cache, every write and read goes through the filter.
    file = h5py.File(f"{id(layers)}", "w", driver="core", backing_store=False, rdcc_nbytes=0)
    options = hdf5plugin.Sperr(absolute=case.bound, swap=True)
    datasets = [
        file.create_dataset(f"{index}", layer.shape, layer.dtype, chunks=layer.shape, **options)
        for index, layer in enumerate(layers)
    ]

    def encode() -> None:
        for dataset, layer in zip(datasets, layers, strict=True):
            dataset[...] = layer

    return Contender(
        layers,
        encode,
        lambda _: [dataset[...] for dataset in datasets],
        lambda _: sum(dataset.id.get_storage_size() for dataset in datasets),
    )


CODECS = {"spline": spline, BARE: bare_spline, BASELINE: sz3, "ZFP": zfp, "SPERR": sperr}


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The better of two calls, since a job runs one codec again and again."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        result = work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(case: Case, codecs: Sequence[str], turns: int) -> Iterator[dict[str, Any]]:
    contenders = {name: CODECS[name](case) for name in codecs}
    encoding, decoding = dict.fromkeys(codecs, math.inf), dict.fromkeys(codecs, math.inf)
    results = {}
    # Taking turns gives every codec the same spells of a noisy machine.
    for _ in range(turns):
        for name, contender in contenders.items():
            seconds, coded = timed(contender.encode)
            encoding[name] = min(encoding[name], seconds)
            seconds, decoded = timed(contender.decode, coded)
            decoding[name] = min(decoding[name], seconds)
            results[name] = coded, decoded

    span = float(case.volume.max()) - float(case.volume.min())
    for name, contender in contenders.items():
        coded, decoded = results[name]
        pairs = zip(contender.pieces, decoded, strict=True)
        errors = np.concatenate([np.subtract(*pair, dtype=float).ravel() for pair in pairs])
        yield {
            "codec": name,
            "ratio": case.volume.nbytes / contender.size(coded),
            "psnr": 10 * math.log10(span**2 / np.mean(errors**2)),
            "error_over_bound": np.abs(errors).max() / case.bound,
            "compress_mb_s": case.volume.nbytes / encoding[name] / 1e6,
            "decompress_mb_s": case.volume.nbytes / decoding[name] / 1e6,
        }


def measure_all(codecs: Sequence[str], turns: int) -> Iterator[dict[str, Any]]:
    for entry, volume in harness.real_volumes():
        if entry["fill_value"] is not None:
            continue
        print(entry["file"], file=sys.stderr)
        for depth in DEPTHS:
            for relative in RELATIVE_BOUNDS:
                case = Case(volume, depth, relative * (entry["max"] - entry["min"]))
                labels = {"volume": entry["file"], "depth": depth, "relative_bound": relative}
                yield from (labels | row for row in measure(case, codecs, turns))


def summarise(rows: list[dict[str, Any]], codec: str, **labels: Any) -> dict[str, Any]:
    """Geometric means over the cases that have these labels."""
    ours, theirs = (
        [row for row in rows if row["codec"] == name and labels.items() <= row.items()]
        for name in (codec, BASELINE)
    )
    summary = {"codec": codec, **labels}
    for key in ("ratio", "compress_mb_s", "decompress_mb_s"):
        over = [row[key] / other[key] for row, other in zip(ours, theirs, strict=True)]
        summary[key] = statistics.geometric_mean(row[key] for row in ours)
        summary[f"{key}_over_sz3"] = statistics.geometric_mean(over)
        summary[f"{key}_over_sz3_worst"] = min(over)
    summary["psnr"] = statistics.mean(row["psnr"] for row in ours)
    summary["error_over_bound"] = max(row["error_over_bound"] for row in ours)
    return summary


def print_table(summaries: list[dict[str, Any]]) -> None:
    print(
        "| Codec | Depth | Ratio | Over SZ3 | Worst | PSNR, dB | Error / bound "
        "| Compress, MB/s | Over SZ3 | Decompress, MB/s | Over SZ3 |"
    )
    print("|---" * 11 + "|")
    line = (
        "| {codec} | {depth} | {ratio:.1f} | {ratio_over_sz3:.2f} | {ratio_over_sz3_worst:.2f} "
        "| {psnr:.1f} | {error_over_bound:.2f} "
        "| {compress_mb_s:.0f} | {compress_mb_s_over_sz3:.2f} "
        "| {decompress_mb_s:.0f} | {decompress_mb_s_over_sz3:.2f} |"
    )
    for summary in summaries:
        print(line.format_map({"depth": "both"} | summary))


def plot(rows: list[dict[str, Any]], codecs: Sequence[str], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for panel, direction in zip(panels, ("compress", "decompress"), strict=True):
        for codec, marker in zip(codecs, "os^D", strict=False):
            points = [
                summarise(rows, codec, depth=DEPTHS[0], relative_bound=relative)
                for relative in RELATIVE_BOUNDS
            ]
            speeds = [point[f"{direction}_mb_s"] for point in points]
            panel.loglog(speeds, [point["ratio"] for point in points], f"{marker}-", label=codec)
        panel.set_xlabel(f"{direction.capitalize()}, MB/s on one core")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.set_yticks([2, 5, 10, 20, 50], ["2", "5", "10", "20", "50"])
        panel.tick_params(which="minor", labelleft=False, labelbottom=False)
        panel.grid(which="both", alpha=0.2)
    panels[0].set_ylabel("Compression ratio")
    panels[1].legend()
    bounds = ", ".join(f"{relative:g}" for relative in RELATIVE_BOUNDS)
    figure.suptitle(
        f"Real volumes at depth {DEPTHS[0]}; from the top, bounds of {bounds} of the range"
    )
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print every figure, as JSON")
    parser.add_argument("--plot", type=Path, help="draw ratio against speed, into this file")
    parser.add_argument("--turns", type=int, default=4, help="how often to time each case")
    parser.add_argument("--sz3-only", action="store_true", help="leave out ZFP and SPERR")
    parser.add_argument(
        "--keep-freed-memory",
        action="store_true",
        help="tune the allocator as the command line does, which spares SZ3 its page faults",
    )
    options = parser.parse_args()

    if options.keep_freed_memory:
        keep_freed_memory()
    codecs = ["spline", BARE, BASELINE] if options.sz3_only else list(CODECS)
    rows = list(measure_all(codecs, options.turns))
    groups: list[dict[str, int]] = [{}, *({"depth": depth} for depth in DEPTHS)]
    summaries = [summarise(rows, codec, **labels) for labels in groups for codec in codecs]
    if options.json:
        print(json.dumps({"summaries": summaries, "cases": rows}, indent=1))
    else:
        print_table(summaries)
    if options.plot:
        plot(rows, [codec for codec in codecs if codec != BARE], options.plot)


if __name__ == "__main__":
    main()

"""Draws a slice as original, decoded and error, with the error's histogram and ratio by layer."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sz3_split.arrays import Array
from sz3_split.commands.originals import opened_originals
from sz3_split.commands.picking import pick
from sz3_split.commands.running import run
from sz3_split.commands.verify import is_repacked
from sz3_split.container.reader import Container, TileStore
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError
from sz3_split.execution.capacity import default_workers
from sz3_split.execution.executor import Executor
from sz3_split.formats.detection import Hints, open_source
from sz3_split.formats.source import Source
from sz3_split.passes.checking import compare
from sz3_split.passes.reading import Reading, temporary_scratch
from sz3_split.requests.inputs import opened_source
from sz3_split.results import PlaneErrors, Verification
from sz3_split.storage.destination import Writing, written_whole
from sz3_split.storage.remote import opened_container_file
from sz3_split.tiles.plain import SourceStore, reader_for
from sz3_split.views.figures import format_of, new_figure, rendered
from sz3_split.views.slices import Place, Slice, choose_box, ratio_by_layer
from sz3_split.views.spectra import draw_spectra

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextlib.contextmanager
def _opened(
    src: str, original: str | None, dataset: str | None
) -> Iterator[tuple[TileStore, Volume, Source | None]]:
    """What holds the array, the array in it, and its original."""
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(opened_container_file(src))
        if original and is_repacked(file):
            store = SourceStore(open_source(file, Hints(dataset=dataset)), file)
            yield (
                store,
                store.header.volumes[0],
                stack.enter_context(opened_source(original, Hints(dataset=dataset))),
            )
            return
        container, dataset = pick(Container(file), dataset)
        header, source = container.header, None
        # For one main array, `dataset` may be the name that it has in the original.
        is_renamed = original and header.origin.kind == "array" and len(header.volumes) == 1
        volume = header.choose(None if is_renamed else dataset, container.file.name)
        if original:
            wanted = dataset if header.origin.kind == "array" else volume.name
            wanted = wanted if "path" in volume.layout.dataset or wanted != volume.name else None
            sources = stack.enter_context(opened_originals(container, original, wanted))
            source = sources[header.volumes.index(volume)]
        yield container, volume, source


def plot(
    src: str,
    dst: str,
    original: str | None,
    dataset: str | None,
    region: Sequence[slice] | None,
    *,
    force: bool = False,
) -> None:
    format = format_of(dst, ("png", "svg", "pdf"))
    figure = new_figure(15, 8.5) if original else new_figure(12, 5)
    with _opened(src, original, dataset) as (container, volume, source):
        if not isinstance(container, Container) and is_repacked(container.file):
            raise UsageError(f"{src} is no container; verify --report draws a repacked file")
        box = choose_box(
            volume,
            region,
            _worst_plane(container, volume, source) if source and not region else None,
        )
        drawn = Slice(container, volume, box, source)

    layout = [["original", "decoded", "error"], ["histogram", "spectra", "ratio"]]
    panels = figure.subplot_mosaic(layout if original else [["decoded", "ratio"]])  # type: ignore[arg-type]
    _draw_values(panels, drawn)
    if original:
        _draw_error(panels["error"], drawn, drawn.bound)
        _draw_histogram(panels["histogram"], drawn)
        draw_spectra(panels["spectra"], drawn.original, drawn.decoded, drawn.box.shape)
    _draw_ratios(panels["ratio"], container, volume, _text(drawn.axis_name(0)))
    figure.suptitle(_title(container, drawn, f"{drawn.settings.compressor}, "))
    inputs = [container.file.origin, *(source.paths if source else ())]
    with written_whole(dst, inputs, Writing(force)) as picture:
        picture.write(rendered(figure, format))


def _worst_plane(container: TileStore, volume: Volume, source: Source) -> Place | None:
    """It takes a pass over the whole array. An exact one has none."""
    if not (volume.settings.bound and volume.plan.tiles):
        return None

    def command(executor: Executor) -> Verification:
        number = container.header.volumes.index(volume)
        reading = Reading(executor, {number: (source, volume.plan)}, temporary_scratch(executor))
        return compare(
            container, reading, {number: reader_for(container, volume)}, wants_evidence=True
        )

    planes = run(command, [], threads=default_workers(), comm=None, progress=None).planes
    return planes.worst_plane if planes else None


def worst_plane_figure(src: str, original: str, found: Verification) -> "Figure":
    """Of one of the variables that `verify` has compared."""
    figure, planes = new_figure(14, 7.5), found.planes
    assert planes
    with _opened(src, original, found.name) as (container, volume, source):
        drawn = Slice(container, volume, choose_box(volume, None, planes.worst_plane), source)
    panels = figure.subplot_mosaic("ooddee;lllsss")
    _draw_values({"original": panels["o"], "decoded": panels["d"]}, drawn)
    _draw_error(panels["e"], drawn, drawn.largest)
    draw_spectra(panels["s"], drawn.original, drawn.decoded, drawn.box.shape)
    _draw_levels(panels["l"], drawn, volume, planes)
    figure.suptitle(_title(container, drawn, "the worst plane: "))
    return figure


def _draw_levels(axes: Any, drawn: Slice, volume: Volume, planes: PlaneErrors) -> None:
    shape, axis = volume.layout.array_shape, planes.level_axis
    levels = np.linspace(
        0, 1 if axis is None else shape[axis], len(planes.spread_by_level), endpoint=False
    )
    axes.plot(
        levels, 100 * np.array(planes.spread_by_level), ".-", label="error over the plane's spread"
    )
    axes.plot(levels, 100 * np.array(planes.gradient_by_level), ".-", label="error of gradients")
    axes.set(title="error by level", ylabel="per cent, in the worst plane", ylim=(0, None))
    if axis is not None:
        axes.set_xlabel(_text(drawn.axis_name(len(shape) - 1 - axis if drawn.transposed else axis)))
    axes.legend()


def _title(container: TileStore, drawn: Slice, remark: str) -> str:
    box = drawn.box.transposed() if drawn.transposed else drawn.box
    return _text(f"{os.path.basename(container.file.name)}: {drawn.subject}{remark}region {box}")


def _text(words: str) -> str:
    """Names come from files, and must not be taken for formulas or need a missing glyph."""
    shown = (c if c.isprintable() and c < "\u0530" else ascii(c)[1:-1] for c in words[:200])
    return "".join(shown).replace("$", r"\$")


def _draw_values(panels: dict[Any, Any], drawn: Slice) -> None:
    reference = drawn.original if drawn.has_original else drawn.decoded
    known = reference[~np.isnan(reference)]
    colours: dict[str, Any] = {"cmap": "viridis"}
    if known.size:
        colours |= {"vmin": known.min(), "vmax": known.max()}
        if drawn.settings.logscale and known.min() > 0:
            colours["norm"] = "log"
        elif drawn.settings.logscale and known.any():
            from matplotlib.colors import SymLogNorm

            small = np.percentile(np.abs(known[known != 0]), 10)
            colours["norm"] = SymLogNorm(small, vmin=colours.pop("vmin"), vmax=colours.pop("vmax"))
    for name, picture in (("original", drawn.original), ("decoded", drawn.decoded)):
        if name in panels:
            _draw_picture(panels[name], drawn, picture, name, colours)


def _error_name(drawn: Slice) -> str:
    name = "ln(decoded / original)" if drawn.settings.logscale else "decoded - original"
    return name + ", in stored units" * drawn.meaning.is_packed


def _draw_error(axes: Any, drawn: Slice, reach: float) -> None:
    colours = {"cmap": "RdBu_r", "vmin": -(reach or 1), "vmax": reach or 1}
    _draw_picture(axes, drawn, drawn.error, f"error: {_error_name(drawn)}", colours)


def _draw_histogram(axes: Any, drawn: Slice) -> None:
    bound, quality, name = drawn.bound, drawn.quality, _error_name(drawn)
    unit = bound or 1
    axes.stairs(drawn.counts, drawn.edges * unit, fill=True)
    for side, label in ((-1, f"bound {bound:.4g}"), (1, None)):
        axes.axvline(side * bound, color="tab:red", linestyle="--", label=label)
    verdict = f"{quality.violations} outside the bound" if quality.violations else "the bound holds"
    axes.set(xlabel=name, ylabel="values")
    axes.set_title(f"largest error {drawn.largest:.4g}, PSNR {quality.psnr:.1f} dB,\n{verdict}")
    axes.legend(loc="upper right")


def _draw_picture(
    axes: Any, drawn: Slice, picture: Array, title: str, colours: dict[str, Any]
) -> None:
    last = len(drawn.box.shape) - 1
    shown = [axis for axis, length in enumerate(drawn.box.shape) if length > 1] or [last]
    spans = [drawn.box.slices[axis] for axis in shown]
    axes.set(title=title, xlabel=_text(drawn.axis_name(shown[-1])))
    if len(shown) == 1:
        places = np.linspace(spans[0].start, spans[0].stop, picture.size, endpoint=False)
        axes.plot(places, picture.reshape(-1), linewidth=0.8)
        return
    extent = [edge - 0.5 for span in reversed(spans) for edge in (span.start, span.stop)]
    axes.set(ylabel=_text(drawn.axis_name(shown[0])), facecolor="0.8")
    image = axes.imshow(
        picture.squeeze(),
        origin="lower",
        extent=extent,
        aspect="auto",
        interpolation="nearest",
        **colours,
    )
    axes.figure.colorbar(image, ax=axes)


def _draw_ratios(axes: Any, container: TileStore, volume: Volume, axis_name: str) -> None:
    plan, ratios = volume.plan, ratio_by_layer(container, volume)
    edges = [*range(0, plan.shape[0], plan.tile_shape[0]), plan.shape[0]]
    whole = volume.layout.nbytes / container.record_bytes(plan.tiles)
    axes.stairs(ratios, edges, baseline=None, linewidth=2, label="layer")
    axes.axhline(whole, color="0.4", linestyle=":", label=f"all layers: {whole:.2f}")
    axes.set(title="ratio by layer", xlabel=axis_name, ylabel="ratio")
    if ratios.max() > 30 * ratios.min():
        axes.set_yscale("log")
    else:
        axes.set_ylim(0, 1.15 * ratios.max())
    axes.legend(loc="lower right")

"""Gathers what `plot` draws, one tile at a time, so that a plane of any size fits in memory."""

import math
from collections.abc import Sequence

import numpy as np

from sz3_split.arrays import Array, is_integer, parts_of, whole_distance
from sz3_split.container.reader import TileStore
from sz3_split.container.volume import Volume
from sz3_split.core.binding.tiles import split_extremes
from sz3_split.errors import UsageError
from sz3_split.formats.attributes import StoredDataset, meaning_of, plain
from sz3_split.formats.source import Source
from sz3_split.passes.verdicts import settings_to_judge_by
from sz3_split.plan import Box, Region
from sz3_split.requests.arguments import region_of
from sz3_split.settings import Coding
from sz3_split.tiles.judge import measure
from sz3_split.tiles.plain import reader_for
from sz3_split.tiles.quality import Quality
from sz3_split.tiles.reader import TileReader

_MOST_PIXELS = 1024
_BINS = 110
# The histogram reaches this far past the bound, and its outer bins take all beyond.
_REACH = 1.1
# Of a volume that is one line or plane, so many values along each axis are drawn by default.
_LONGEST_DEFAULT = 4096


Place = tuple[int | None, ...]
"""As `PlaneErrors.worst_plane`."""


def choose_box(volume: Volume, region: Sequence[slice] | None, plane: Place | None = None) -> Box:
    """The region, or else that plane or the middle one. Of a long line or plane, its middle."""
    layout = volume.layout
    if not layout.shape or 0 in layout.shape:
        raise UsageError(f"{volume.name} has the shape {layout.shape}: nothing to draw")
    if region is not None:
        box, steps = region_of(region, layout)
        if max(steps) > 1:
            raise UsageError("plot chooses its own steps; leave them out of --region")
        if sum(length > 1 for length in box.shape) > 2:
            raise UsageError(
                "--region must be a plane or a line; give one index for the other axes"
            )
        return box
    place = (plane[::-1] if layout.transposed else plane) if plane else (None,) * len(layout.shape)
    long_axes = [
        axis for axis, length in enumerate(layout.shape) if length > 1 and place[axis] is None
    ]
    has_others = sum(length > 1 for length in layout.shape) > 2
    longest = math.inf if has_others and len(long_axes) > 1 else _LONGEST_DEFAULT
    shape = tuple(
        int(min(length, longest)) if axis in long_axes[-2:] else 1
        for axis, length in enumerate(layout.shape)
    )
    middle = ((a - b + (b == 1)) // 2 for a, b in zip(layout.shape, shape, strict=True))
    return Box(
        tuple(own if at is None else at for own, at in zip(middle, place, strict=True)), shape
    )


class Slice:
    """Every `step`-th value of a box, with NaN for holes. The statistics cover all its values.

    The values are unpacked. The errors are in stored units, like the bound. Of complex values
    and their errors, the modulus is drawn.
    """

    def __init__(
        self, container: TileStore, volume: Volume, box: Box, original: Source | None
    ) -> None:
        self.box, self.settings = box, volume.settings
        self.meaning = meaning_of(volume.layout)
        if original:
            self.settings = settings_to_judge_by(volume, original)
        self.transposed = volume.layout.transposed
        stored = StoredDataset(volume.layout)
        self._dimensions = stored.dimensions
        units = f" in {plain(stored.attributes['units'])}" if "units" in stored.attributes else ""
        self.subject = f"{stored.path}{units}, " if volume.layout.dataset else ""
        steps = [-(-length // _MOST_PIXELS) for length in box.shape]
        if original is None:
            # At powers of two, the decoder can stop early.
            steps = [1 << (step - 1).bit_length() for step in steps]
        self._pixels = Region(box, tuple(steps))
        shape = self._pixels.shape
        self.decoded, self.original, self.error = (np.full(shape, np.nan) for _ in range(3))
        self.has_original = original is not None
        self.edges = np.linspace(-_REACH, _REACH, _BINS + 1)
        """In units of the bound, or of 1 if that is 0."""
        self.counts = np.zeros(_BINS, np.int64)
        self.quality = Quality()
        self.bound = 0.0 if self.settings.detail else self.settings.bound
        """Under `detail` it is the widest, and each error counts against its own."""
        self.largest = 0.0
        """Of the errors, in the same terms as the bound."""

        reader = reader_for(container, volume)
        if original is None:
            self._preview(container, reader)
        else:
            self._compare(container, reader, original)
        # Far markers would take the whole scale of colours.
        shown = self.original if original else self.decoded
        markers, _ = split_extremes(Coding(shown.dtype, self.settings.codec), shown.ravel())
        holes = np.isin(shown, markers)
        for picture in (self.decoded, self.original, self.error):
            picture[holes] = np.nan

    def _compare(self, container: TileStore, reader: TileReader, original: Source) -> None:
        box = self.box
        for tile in reader.plan.tiles_touching(box).tolist():
            part = reader.plan.box(tile).overlap(box)
            location, inside = container.locate(tile), part.within(reader.plan.box(tile)).slices
            payload = reader.read_payload(location)
            (values,) = reader.decode([tile], [payload])
            bounds = np.abs(reader.bounds(tile, payload)) if self.settings.detail else self.bound
            with np.errstate(all="ignore"):
                own = np.broadcast_to(bounds, values.shape)[inside]
                self._add(part, np.ascontiguousarray(values[inside]), original.read(part), own)

    def axis_name(self, axis: int) -> str:
        """The dataset's name for it; otherwise x is the first axis of `--region`."""
        place = axis if self.transposed else len(self.box.shape) - 1 - axis
        return self._dimensions[-1 - place] or ("xyzt"[place : place + 1] or f"axis {place}")

    def _preview(self, container: TileStore, reader: TileReader) -> None:
        """With no errors to measure, only the values that are drawn are decoded."""
        for tile in self._pixels.tiles(reader.plan).tolist():
            box, location = reader.plan.box(tile), container.locate(tile)
            payload = reader.read_payload(location)
            (values,) = reader.pick([tile], [payload], [self._pixels.inside(box)])
            with np.errstate(all="ignore"):
                drawn = self.meaning.unpack(self._with_nan(values.view(self.settings.dtype)))
            self.decoded[self._pixels.part(box).slices] = drawn

    def _add(self, part: Box, decoded: Array, original: Array, bounds: Array) -> None:
        decoded = decoded.view(self.settings.dtype)
        self._paint(self.decoded, part, self.meaning.unpack(self._with_nan(decoded)))
        original = original.view(self.settings.dtype)
        wanted = self._with_nan(original)
        if decoded.dtype.kind == "c":
            ratio = np.where(decoded == original, 1, np.abs(decoded) / wanted)
            difference = np.subtract(decoded, original, dtype=np.complex128)
            error = np.log(ratio) if self.settings.logscale else np.abs(difference)
        elif self.settings.logscale:
            error = np.where(decoded == original, 0, np.log(decoded / wanted))
        else:
            error = np.where(decoded < original, -1.0, 1.0) * _distance(original, decoded)
        error[np.isnan(wanted)] = np.nan
        self._paint(self.original, part, self.meaning.unpack(wanted))
        self._paint(self.error, part, error)
        scaled = np.clip((error / np.where(bounds, bounds, 1))[~np.isnan(error)], -_REACH, _REACH)
        self.largest = float(np.fmax.reduce(np.abs(error), None, initial=self.largest))
        self.counts += np.histogram(scaled, self.edges)[0]
        self.quality = self.quality.merged(*measure([original], [decoded], self.settings))
        if self.settings.detail:
            self.bound = max(self.bound, float(bounds.max()))
            self.quality = self.quality.merged(
                Quality(violations=int((np.abs(error) > bounds).sum()))
            )

    def _with_nan(self, values: Array) -> Array:
        parts = [
            np.where(settings.find_missing(part), np.nan, part.astype(np.float64))
            for part, settings in zip(parts_of(values), self.settings.parts, strict=True)
        ]
        return np.hypot(*parts) if len(parts) == 2 else parts[0]

    def _paint(self, picture: Array, part: Box, values: Array) -> None:
        picture[self._pixels.part(part).slices] = values[self._pixels.inside(part)]


def _distance(one: Array, other: Array) -> Array:
    """Of real values: in float64, or exactly for integers."""
    distance: Array = (
        whole_distance(one, other)
        if is_integer(one.dtype)
        else np.abs(np.subtract(one, other, dtype=np.float64))
    )
    return distance


def ratio_by_layer(container: TileStore, volume: Volume) -> Array:
    """From the index alone."""
    plan, layout = volume.plan, volume.layout
    step = plan.tiles_per_layer
    layers = (range(first, first + step) for first in plan.tiles[::step])
    stored = np.array([container.record_bytes(layer) for layer in layers])
    depths = np.diff(np.arange(0, plan.shape[0], plan.tile_shape[0]), append=plan.shape[0])
    ratios: Array = depths * (layout.nbytes / plan.shape[0]) / stored
    return ratios

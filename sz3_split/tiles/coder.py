"""The one way in which tiles are encoded and decoded, whoever runs it.

tile -> mask -> log, integer range or narrowing -> codec -> guard -> entropy -> payload
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sz3_split.arrays import Array, Bytes, Shape, as_bytes, on_gpu, to_host
from sz3_split.codecs import load_codec
from sz3_split.codecs.interface import Codec, Field, Stream
from sz3_split.codecs.lossless import Lossless
from sz3_split.core.binding.library import default_float_mode
from sz3_split.errors import DamageError
from sz3_split.gpu import tiles as gpu_tiles
from sz3_split.plan import Plan
from sz3_split.settings import Settings
from sz3_split.tiles import guard, mask
from sz3_split.tiles.integers import IntegerRange
from sz3_split.tiles.log import take_logarithms
from sz3_split.tiles.narrowing import Narrowing, narrow
from sz3_split.tiles.payload import Coded, Kind, Payload
from sz3_split.tiles.sparse import ExactValues

_CPU_BATCH_BYTES, _GPU_BATCH_BYTES, _RESIDENT_BATCH_BYTES = 1 << 20, 32 << 20, 512 << 20

Watch = Callable[[mask.Survey], None]


def _ignore(_: mask.Survey) -> None:
    pass


@dataclasses.dataclass
class _Draft:
    """A tile on its way in. `field` is what the codec must code, if it is needed at all."""

    tile: Array
    payload: Payload
    field: Field | None = None
    guarded: bool = False

    def take_field(self) -> Field:
        """So that its memory is free before the guard needs more."""
        field, self.field = self.field, None
        assert field
        return field


@dataclasses.dataclass(frozen=True)
class TileCoder:
    """Takes batches of dense tiles. A tile's bytes never depend on its batch or the device.

    If it `keeps_tiles_on_gpu`, a batch may come from there. Decoded tiles may be on either side.
    """

    settings: Settings
    device: str = "cpu"

    @property
    def holds_gil(self) -> bool:
        return self.settings.codec.holds_gil

    def load(self) -> None:
        """Load the codec now, so that forked workers need not, and a broken one fails early."""
        if self.settings.compressor != "lossless":
            self._codec()

    @property
    def keeps_tiles_on_gpu(self) -> bool:
        """Masks, logarithms and the guard run on the host, so tiles that need them start there."""
        settings = self.settings
        needs_host = (
            settings.logscale
            or settings.fill_bytes
            or settings.valid_bytes
            or settings.rms_bound is not None
        )
        return self.device == "gpu" and settings.codec.runs_on_gpu and not needs_host

    def batch_size(self, plan: Plan) -> int:
        """A GPU needs much work at once. A CPU takes small tiles together, if enough are left."""
        width = self.settings.dtype.itemsize
        if self.device == "gpu":
            wanted = _RESIDENT_BATCH_BYTES if self.keeps_tiles_on_gpu else _GPU_BATCH_BYTES
        else:
            wanted = min(max(math.prod(plan.shape) * width // 8, 64 << 10), _CPU_BATCH_BYTES)
        return max(1, min(wanted // (math.prod(plan.tile_shape) * width), 64))

    def encode(self, tiles: Sequence[Array], watch: Watch = _ignore) -> list[Coded]:
        """`watch` is shown each tile's survey, unless the compressor is the lossless one."""
        with default_float_mode(), np.errstate(all="ignore"):
            tiles = [tile.view(self.settings.dtype) for tile in tiles]
            coded = self._or_lossless(tiles, self._encode_lossy(tiles, watch))
            return self._pack(coded) if self.settings.entropy else coded

    def decode(self, coded: Sequence[Bytes], shapes: Sequence[Shape]) -> list[Array]:
        with default_float_mode(), np.errstate(all="ignore"):
            payloads = [
                Payload.from_bytes(data, shape, self.settings.dtype)
                for data, shape in zip(coded, shapes, strict=True)
            ]
            if packed := [payload for payload in payloads if payload.unpacked_size is not None]:
                self._unpack(packed)
            return self._decode_payloads(payloads)

    @functools.cached_property
    def _takes_logarithms(self) -> bool:
        return self.settings.logscale and self.settings.bound > 0

    @functools.cached_property
    def _specials(self) -> Array:
        """The finite values that the mask takes out."""
        zero = np.zeros(int(self._takes_logarithms), self.settings.dtype)
        return np.append(self.settings.fills, zero)

    def _codec(self) -> Codec:
        if self.settings.compressor == "lossless":
            raise DamageError("its payload needs a codec, and the container names none")
        return load_codec(self.settings.codec, self.device)

    def _encode_lossy(self, tiles: Sequence[Array], watch: Watch = _ignore) -> list[Payload | None]:
        """None stands for a tile that only the lossless coder can take."""
        if self.settings.compressor == "lossless":
            return [None] * len(tiles)
        extremes = gpu_tiles.extremes(tiles) if on_gpu(tiles[0]) else [None] * len(tiles)
        drafts = []
        for tile, found in map(self._survey, tiles, extremes):
            watch(found)
            drafts.append(self._draft(tile, found))
        if lossy := [draft for draft in drafts if draft and draft.field]:
            bodies = self._codec().encode([draft.take_field() for draft in lossy])
            for draft, body in zip(lossy, bodies, strict=True):
                draft.payload.body = body

        guarded = [draft.payload for draft in lossy if draft.guarded]
        decoded = map(to_host, self._decode_payloads(guarded) if guarded else ())
        return [self._finish(draft, decoded) if draft else None for draft in drafts]

    def _finish(self, draft: _Draft, decoded: Iterator[Array]) -> Payload | None:
        return self._guard(draft, next(decoded)) if draft.guarded else draft.payload

    def _or_lossless(self, tiles: Sequence[Array], lossy: Sequence[Payload | None]) -> list[Coded]:
        """Tries the lossless coder wherever it might win, and keeps the smaller."""
        best = {number: payload.coded() for number, payload in enumerate(lossy) if payload}
        poor = [
            number
            for number, tile in enumerate(tiles)
            if number not in best or 2 * best[number].size > tile.nbytes or not self.settings.bound
        ]
        bodies = Lossless(self.device).encode([tiles[number] for number in poor]) if poor else []
        for number, body in zip(poor, bodies, strict=True):
            if number not in best or body.size < best[number].size:
                tile = tiles[number]
                best[number] = Payload(tile.shape, tile.dtype, Kind.LOSSLESS, body).coded()
        return [best[number] for number in range(len(tiles))]

    def _survey(self, tile: Array, extremes: Array | None) -> tuple[Array, mask.Survey]:
        """A tile with holes comes to the host."""
        if extremes is not None and not np.isfinite(extremes).all():
            tile = to_host(tile)
        found = mask.survey(tile, self._specials, extremes, self.settings.valid_range)
        takes_floats = tile.dtype.kind == "f" and not self._takes_logarithms
        if takes_floats and (fills := mask.implied_fills(tile, found, self.settings.bound)):
            tile = to_host(tile)
            found = mask.survey(
                tile,
                np.append(self._specials, np.array(fills, tile.dtype)),
                valid=self.settings.valid_range,
            )
        return tile, found

    def _draft(self, tile: Array, found: mask.Survey) -> _Draft | None:
        settings, codec = self.settings, self._codec()
        payload = Payload(tile.shape, tile.dtype, Kind.PLAIN)
        if found.holes is not None:
            payload.mask = ExactValues.take(tile, found.holes)

        low, high = found.low, found.high
        if low == high and (low != 0 or settings.bound > 0 or isinstance(low, int)):
            payload.kind, payload.body = Kind.CONSTANT, as_bytes(np.array([low], tile.dtype))
            return _Draft(tile, payload)
        if self._takes_logarithms:
            field, low, high = take_logarithms(tile, found.holes, settings.bound)
            payload.kind = Kind.LOG32 if field.values.dtype == np.float32 else Kind.LOG64
            payload.negative = tile < 0 if found.low < 0 else None
        elif tile.dtype.kind == "f":
            field = Field(tile, min(settings.bound, found.magnitude), found.holes)
            is_wide = tile.itemsize == 8 and codec.prefers_float32
            if is_wide and (narrowing := Narrowing.of(low, high, field.bound)):
                payload.kind, payload.offset = Kind.NARROWED, narrowing.offset
                field = Field(narrow(tile, narrowing.offset), narrowing.work_bound, found.holes)
        else:
            integers = IntegerRange(int(low), int(high))
            if integers.work_bound(settings.bound) < 0:
                return None
            payload.kind, payload.integer_range = Kind.INTEGERS, integers
            field = Field(integers.narrow(tile), integers.work_bound(settings.bound), found.holes)
            low, high = 0, integers.span
        if settings.bound > 0 and payload.kind != Kind.INTEGERS:
            payload.limits = np.array([found.low, found.high], tile.dtype)
        if field.holes is not None and not codec.takes_holes:
            field = mask.fill_holes(field, low, high)

        guarded = (
            self._takes_logarithms
            or settings.rms_bound is not None
            or not codec.keeps_bound(field, max(-low, high))
            or (bool(settings.fill_bytes) and self._might_make_fill_value(found))
        )
        return _Draft(tile, payload, field, guarded)

    def _might_make_fill_value(self, found: mask.Survey) -> bool:
        return any(found.low <= fill <= found.high for fill in self.settings.fills.tolist())

    def _guard(self, draft: _Draft, decoded: Array) -> Payload | None:
        tile, payload, rms_bound = draft.tile, draft.payload, self.settings.rms_bound
        misses = guard.find_misses(tile, decoded, self.settings)
        if 2 * np.count_nonzero(misses) > misses.size:
            return None
        if misses.any():
            payload.patches = ExactValues.take(tile, misses)
            payload.patches.restore(decoded)
        holes = payload.mask.places if payload.mask else None
        if rms_bound is not None and guard.exceeds_rms(tile, decoded, holes, rms_bound):
            strict = dataclasses.replace(self.settings, bound=rms_bound, rms_bound=None)
            return TileCoder(strict, self.device)._encode_lossy([tile])[0]
        return payload

    def _decode_payloads(self, payloads: Sequence[Payload]) -> list[Array]:
        lossy = [payload.stream for payload in payloads if payload.kind.uses_codec]
        exact = [payload.stream for payload in payloads if payload.kind == Kind.LOSSLESS]
        fields = iter(self._codec().decode(lossy) if lossy else ())
        copies = iter(Lossless(self.device).decode(exact) if exact else ())

        tiles = []
        for payload in payloads:
            if payload.kind != Kind.CONSTANT:
                work = next(fields if payload.kind.uses_codec else copies)
            elif payload.body.size == payload.dtype.itemsize:
                work = np.full(payload.shape, payload.body.copy().view(payload.dtype))
            else:
                raise DamageError("its constant has the wrong size")
            tiles.append(payload.restore(work))
        return tiles

    def _pack(self, plain: Sequence[Coded]) -> list[Coded]:
        """The entropy stage, kept where it gains."""
        bodies = Lossless(self.device).encode([coded.body for coded in plain])
        return [
            min(coded, coded.packed_as(body), key=lambda each: each.size)
            for coded, body in zip(plain, bodies, strict=True)
        ]

    def _unpack(self, packed: Sequence[Payload]) -> None:
        streams = [Stream(p.body, (p.unpacked_size or 0,), np.dtype(np.uint8)) for p in packed]
        for payload, body in zip(packed, Lossless(self.device).decode(streams), strict=True):
            payload.body = to_host(body)

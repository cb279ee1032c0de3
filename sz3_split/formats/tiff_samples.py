"""Parts an image's colour samples from its alpha samples, which must stay exact, and joins them."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from sz3_split.arrays import Array, Shape
from sz3_split.errors import DamageError
from sz3_split.formats.source import Source
from sz3_split.plan import Box
from sz3_split.settings import Description, Layout


def _with(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _along(box: Box, axis: int, start: int, length: int) -> Box:
    return Box(_with(box.start, axis, start), _with(box.shape, axis, length))


class SomeSamples(Source):
    """The part of an image that has these `indices` along an `axis`, under the name `path`."""

    def __init__(self, image: Source, path: str, axis: int, indices: list[int]) -> None:
        layout = image.layout
        pages = layout.dataset["tiff"] | {"sample_axis": axis, "samples": indices}
        shape, dataset = _with(layout.shape, axis, len(indices)), Description(path=path, tiff=pages)
        super().__init__(image.name, dataclasses.replace(layout, shape=shape, dataset=dataset))
        self._image, self._axis, self._indices = image, axis, np.array(indices)
        self.file, self.holds_gil, self.meaning = image.file, image.holds_gil, image.meaning
        self.chunk_shape = image.chunk_shape and tuple(map(min, image.chunk_shape, shape))

    def read_into(self, box: Box, out: Array) -> None:
        wanted = self._indices[box.slices[self._axis]]
        first, last = wanted[[0, -1]].tolist()
        values = self._image.read(_along(box, self._axis, first, last + 1 - first))
        out[...] = values.take(wanted - first, self._axis)


class _AllSamples(Source):
    """The image that two `SomeSamples` were made from, given sources with their layouts."""

    def __init__(self, parts: Sequence[Source]) -> None:
        layout = parts[0].layout
        try:
            axis = range(len(layout.shape))[layout.dataset["tiff"]["sample_axis"]]
            indices = [list(part.layout.dataset["tiff"]["samples"]) for part in parts]
            every = sorted(index for own in indices for index in own)
            found = [(part.layout.shape, part.layout.dtype) for part in parts]
            if every != list(range(len(every))) or found != [
                (_with(layout.shape, axis, len(own)), layout.dtype) for own in indices
            ]:
                raise ValueError("the parts do not make a whole")
        except (LookupError, TypeError, ValueError) as error:
            raise DamageError(f"the samples of {layout.name} are described wrongly") from error
        shape = _with(layout.shape, axis, len(every))
        super().__init__(parts[0].name, dataclasses.replace(layout, shape=shape))
        self._axis, self._parts = axis, list(zip(parts, map(np.array, indices), strict=True))
        self.holds_gil = any(part.holds_gil for part in parts)
        self.chunk_shape = parts[0].chunk_shape and _with(parts[0].chunk_shape, axis, len(every))

    def read_into(self, box: Box, out: Array) -> None:
        axis, span = self._axis, box.slices[self._axis]
        for part, indices in self._parts:
            first, end = np.searchsorted(indices, [span.start, span.stop]).tolist()
            if first < end:
                values = part.read(_along(box, axis, first, end - first))
                out[(slice(None),) * axis + (indices[first:end] - span.start,)] = values


def holds_some_samples(layout: Layout) -> bool:
    pages = layout.dataset.get("tiff")
    return isinstance(pages, dict) and "samples" in pages


def whole_images(sources: Sequence[Source]) -> Iterator[Source]:
    """Joins each array of colour samples to that of its alpha samples, which comes next."""
    rest = iter(sources)
    for source in rest:
        is_part = holds_some_samples(source.layout)
        yield _AllSamples([source, next(rest, source)]) if is_part else source

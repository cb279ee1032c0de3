"""The facts of a container, as JSON data."""

from typing import Any

from sz3_split.container.header import VERSION
from sz3_split.container.reader import Container
from sz3_split.storage import streams
from sz3_split.volumes.attributes import StoredDataset, plain
from sz3_split.volumes.fortran import file_size


def describe(path: str) -> dict[str, Any]:
    with streams.opened_input(path) as file:
        header = Container(file).header
    layout, settings, plan = header.layout, header.settings, header.plan
    stored = StoredDataset(layout, settings.fills[:0])
    error_mode, requested_bound = header.request or ("abs", settings.bound)
    return {
        "format_version": VERSION,
        "shape": layout.array_shape,
        "dimensions": layout.array_shape[::-1],
        "dtype": layout.dtype.name,
        "byte_order": "big" if layout.big_endian else "little",
        "order": "F" if layout.transposed else "C",
        "compressor": settings.compressor,
        "entropy": "rans" if settings.entropy else "none",
        "error_bound": settings.bound,
        "logscale": settings.logscale,
        "error_mode": error_mode,
        "requested_bound": requested_bound,
        "fill_values": settings.fills.tolist(),
        "depth": plan.tile_shape[0],
        "layers": plan.grid[0],
        "tile_dimensions": plan.tile_shape[:: 1 if layout.transposed else -1],
        "tiles": plan.tile_count,
        "header_size": len(layout.prefix),
        "dataset": stored.path if layout.dataset else None,
        "dimension_names": stored.dimensions,
        "attributes": {name: str(plain(value)) for name, value in stored.attributes.items()},
        "raw_bytes": file_size(layout),
        "compressed_bytes": file.size,
        "ratio": file_size(layout) / file.size,
    }

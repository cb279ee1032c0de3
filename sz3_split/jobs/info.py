"""The facts of a container, as JSON data. Axes are in NumPy's order."""

from typing import Any

import numpy as np

from sz3_split.container.reader import Container
from sz3_split.formats.attributes import StoredDataset, plain
from sz3_split.formats.fortran import file_size
from sz3_split.storage import streams


def describe(path: str) -> dict[str, Any]:
    with streams.opened_input(path) as file:
        header = Container(file).header
    layout, settings, plan = header.layout, header.settings, header.plan
    stored = StoredDataset(layout)
    error_mode, requested_bound = header.request or ("abs", settings.bound)
    return {
        "format_version": header.version,
        "shape": layout.array_shape,
        "dtype": layout.dtype.name,
        "byte_order": "big" if layout.big_endian else "little",
        "order": "F" if layout.transposed else "C",
        "compressor": settings.compressor,
        "entropy": "rans" if settings.entropy else "none",
        "error_bound": settings.bound,
        "logscale": settings.logscale,
        "error_mode": error_mode,
        "requested_bound": requested_bound,
        "fill_values": _as_json(settings.fills.view(layout.dtype)),
        "depth": plan.depth,
        "layers": plan.layers,
        "tile_shape": plan.tile_shape[:: -1 if layout.transposed else 1],
        "tiles": plan.tile_count,
        "header_size": len(layout.prefix),
        "dataset": stored.path if "path" in layout.dataset else None,
        "dimension_names": stored.dimensions,
        "attributes": {name: _as_json(plain(value)) for name, value in stored.attributes.items()},
        "raw_bytes": file_size(layout),
        "compressed_bytes": file.size,
        "ratio": file_size(layout) / file.size,
    }


def _as_json(value: Any) -> Any:
    """Numbers and lists as such, and all else as text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return value if isinstance(value, int | float) else str(plain(value))

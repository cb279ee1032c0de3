"""The facts of a container, as JSON data. Axes are in NumPy's order."""

from typing import Any

import numpy as np

from sz3_split.commands.bounds import bounds_of
from sz3_split.container.reader import Container
from sz3_split.container.volume import Volume
from sz3_split.formats.attributes import StoredDataset, plain
from sz3_split.formats.fortran import file_size
from sz3_split.passes.summary import array_summary
from sz3_split.storage.remote import opened_container_file


def describe(path: str, dataset: str | None = None, *, with_bounds: bool = False) -> dict[str, Any]:
    """Those of the main or chosen array if there is one, and a few of each under `arrays`."""
    with opened_container_file(path) as file:
        container = Container(file)
        header, origin = container.header, container.header.origin
        main = header.choose(dataset, file.name) if dataset or with_bounds else header.main
        bounds = {"bounds": bounds_of(container, main).tolist()} if main and with_bounds else {}
    rows = (
        array_summary(volume, container.record_bytes(volume.plan.tiles)) for volume in header.arrays
    )
    raw_bytes = sum(origin.sizes or (file_size(volume.layout) for volume in header.volumes))
    return {
        "format_version": header.version,
        **(_describe_array(main) if main else {"tiles": header.tile_count}),
        **bounds,
        "original": origin.kind,
        "files": origin.names,
        "arrays": [{k: v for k, v in vars(row).items() if k != "lost"} for row in rows],
        "raw_bytes": raw_bytes,
        "compressed_bytes": file.size,
        "ratio": raw_bytes / file.size,
    }


def _describe_array(volume: Volume) -> dict[str, Any]:
    layout, settings, plan = volume.layout, volume.settings, volume.plan
    stored, (error_mode, requested_bound) = StoredDataset(layout), volume.asked
    return {
        "shape": layout.array_shape,
        "dtype": layout.dtype.name,
        "byte_order": "big" if layout.big_endian else "little",
        "order": "F" if layout.transposed else "C",
        "compressor": settings.compressor,
        "entropy": "rans" if settings.entropy else "none",
        "effort": settings.effort,
        "error_bound": settings.bound,
        "logscale": settings.logscale,
        "detail": settings.detail,
        "error_mode": error_mode,
        "requested_bound": requested_bound,
        "fill_values": _as_json(settings.fills.view(layout.dtype)),
        "keep_values": _as_json(settings.kept),
        "depth": plan.depth,
        "layers": plan.layers,
        "tile_shape": plan.tile_shape[:: -1 if layout.transposed else 1],
        "tiles": plan.tile_count,
        "header_size": len(layout.prefix),
        "dataset": stored.path if "path" in layout.dataset else None,
        "dimension_names": stored.dimensions,
        "attributes": {name: _as_json(plain(value)) for name, value in stored.attributes.items()},
    }


def _as_json(value: Any) -> Any:
    """Numbers and lists as such, and all else as text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return value if isinstance(value, int | float) else str(plain(value))

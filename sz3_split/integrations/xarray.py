"""Lets `xarray.open_dataset(path, engine="sz3_split")` open a container lazily."""

import os
import posixpath
from collections.abc import Iterable
from typing import Any

import xarray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

import sz3_split
from sz3_split.formats.attributes import plain


class _Values(BackendArray):
    def __init__(self, array: "sz3_split.Array") -> None:
        self._array = array
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._array.__getitem__)


class Backend(BackendEntrypoint):
    description = "Open sz3_split containers"
    open_dataset_parameters = (
        *(
            "filename_or_obj",
            "drop_variables",
            "mask_and_scale",
            "decode_times",
            "decode_timedelta",
        ),
        *("use_cftime", "concat_characters", "decode_coords"),
    )

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        is_path = isinstance(filename_or_obj, str | os.PathLike)
        return is_path and os.fspath(filename_or_obj).endswith(".szsplit")

    def open_dataset(  # type: ignore[override]
        self,
        filename_or_obj: str | os.PathLike[str],
        *,
        drop_variables: str | Iterable[str] | None = None,
        cache_bytes: int = 256 << 20,
        **decoders: Any,
    ) -> xarray.Dataset:
        array = sz3_split.open(filename_or_obj, cache_bytes=cache_bytes)
        dimensions = [name or f"dim_{axis}" for axis, name in enumerate(array.dimension_names)]
        attributes = {name: plain(value) for name, value in array.attrs.items()}
        encoding = {"preferred_chunks": dict(zip(dimensions, array.chunks, strict=True))}
        values = indexing.LazilyIndexedArray(_Values(array))
        variable = xarray.Variable(dimensions, values, attributes, encoding)
        dataset = xarray.Dataset({posixpath.basename(array.name): variable})
        # As with other engines it stays readable after a close; the file closes with the array.
        return xarray.decode_cf(dataset, drop_variables=drop_variables, **decoders)

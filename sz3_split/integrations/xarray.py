"""Lets `xarray.open_dataset(path, engine="sz3_split")` open a container lazily."""

import os
import posixpath
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

import sz3_split
from sz3_split.formats.attributes import plain


class _Values(BackendArray):
    def __init__(self, array: "sz3_split.Array") -> None:
        self._array: sz3_split.Array | None = array
        self._reopen, self._arguments = array.__reduce__()
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        # As with other engines, a dataset stays readable after it is closed.
        if (array := self._array) is None:
            array = self._array = self._reopen(*self._arguments)
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, array.__getitem__)

    def close(self) -> None:
        """The file closes with the array, once no thread is slicing that."""
        self._array = None


def _attribute(value: Any) -> Any:
    """As xarray's NetCDF engines give it, and can write it."""
    if type(value).__name__ == "Empty":
        return "" if value.dtype.kind == "S" else np.empty(0, value.dtype)
    value = plain(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OS":
        return [plain(item) for item in value.flat]
    return value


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
        attributes = {name: _attribute(value) for name, value in array.attrs.items()}
        chunks = dict(zip(dimensions, array.chunks, strict=True))
        encoding = {"preferred_chunks": chunks, "source": array.filename}
        values = _Values(array)
        variable = xarray.Variable(
            dimensions, indexing.LazilyIndexedArray(values), attributes, encoding
        )
        dataset = xarray.Dataset({posixpath.basename(array.name): variable})
        dataset = xarray.decode_cf(dataset, drop_variables=drop_variables, **decoders)
        dataset.set_close(values.close)
        return dataset

"""The codec `sz3_split` for Zarr 2, which numcodecs finds by its entry point."""

from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ndarray_copy

from sz3_split.errors import UsageError
from sz3_split.integrations.zarr_chunks import ChunkCodec


class Spline(ChunkCodec, Codec):  # type: ignore[misc]
    """A chunk is a frame. Zarr takes what `decode` gives as bytes, in the order that they had."""

    codec_id = "sz3_split"

    def encode(self, buf: Any) -> bytes:
        if not isinstance(buf, np.ndarray) or (buf.ndim, buf.dtype) == (1, np.uint8):
            raise UsageError(
                "the codec sz3_split must see the values themselves, but got plain bytes; "
                "remove the filters before it, such as shuffle"
            )
        if not buf.dtype.isnative:
            raise UsageError(
                f"Zarr 2 does not tell a codec the byte order when it reads, so {buf.dtype.str} "
                f"cannot be stored; use {buf.dtype.newbyteorder().str}"
            )
        values = buf.T if buf.flags.f_contiguous and not buf.flags.c_contiguous else buf
        return self._frame_of(values, may_be_old=self._has_decoded)

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(self._decoded(buf).reshape(-1), out)

    def get_config(self) -> dict[str, Any]:
        return {"id": self.codec_id, **self.configuration()}

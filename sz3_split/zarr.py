"""The Zarr 3 codec. It needs the extra `zarr`."""

from sz3_split.integrations.zarr import Spline

__all__ = ["Spline"]

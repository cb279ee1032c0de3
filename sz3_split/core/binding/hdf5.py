"""The HDF5 filter's plugin, and the request that starts its parameters. See core/hdf5/."""

import ctypes
import functools
import os
from collections.abc import Sequence

from sz3_split.core.binding.declarations import sz3_split_hdf5_options
from sz3_split.core.binding.library import checked, installed_file, library

FILTER_ID = 54106
_MOST_PARAMETERS = 80


def plugin_file() -> str:
    return installed_file(os.path.join("plugins", "libh5sz3_split.so"))


@functools.cache
def filter_class() -> int:
    """The address of its H5Z_class2_t."""
    describe = ctypes.CDLL(plugin_file()).H5PLget_plugin_info
    describe.restype = ctypes.c_void_p
    return int(describe())


def parameters(
    fills: Sequence[float] = (), kept: Sequence[float] = (), **fields: float
) -> tuple[int, ...]:
    """The cd_values of a dataset. `fields` are the numbers of sz3_split_hdf5_options."""
    options = sz3_split_hdf5_options(
        fill_values=(ctypes.c_double * len(fills))(*fills),
        fill_count=len(fills),
        keep_values=(ctypes.c_double * len(kept))(*kept),
        keep_count=len(kept),
        **fields,
    )
    words = (ctypes.c_uint * _MOST_PARAMETERS)()
    return tuple(words[: checked(library().sz3_split_hdf5_parameters(words, len(words), options))])

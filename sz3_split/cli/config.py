"""Print what a compiler needs for the C library, HDF5's tools for the filter, and Slurm."""

import argparse
import os

from sz3_split.cli import options as shared
from sz3_split.cli.console import show
from sz3_split.errors import UsageError
from sz3_split.options import ERROR_BOUND, ERROR_MODE, OF_CHUNKS, WRITE_ONCE

_ITEMS = {
    "cflags": "the compiler's flags for sz3_split.h",
    "libs": "the linker's flags",
    "fortran-source": "the Fortran module's source file",
    "plugin-path": "the folder for HDF5_PLUGIN_PATH",
    "sbatch": "the path of the batch script for Slurm",
    "h5repack": "the filter, for h5repack -f DATASET:...; it needs -e",
    "nccopy": "the filter, for nccopy -F VARIABLE,...; it needs -e",
}
_MOST_H5REPACK_WORDS = 20


def add_options(parser: argparse.ArgumentParser) -> None:
    items = parser.add_argument_group("what to print, on one line and in the order given")
    for item, meaning in _ITEMS.items():
        names = shared.spellings(f"--{item}")
        items.add_argument(*names, dest="items", action="append_const", const=item, help=meaning)
    group = parser.add_argument_group("the filter's settings")
    shared.add(group, ERROR_BOUND, help="the most that a value may change")
    meaning = "-e is absolute (default), or a fraction of each value or of each plane's detail"
    shared.add(group, ERROR_MODE, metavar="{abs,pwrel,detail}", help=meaning)
    shared.add(
        group, *(one for one in OF_CHUNKS if one not in (ERROR_BOUND, ERROR_MODE)), WRITE_ONCE
    )


def run(options: argparse.Namespace) -> int:
    if not options.items:
        raise UsageError(f"say what to print: {', '.join(f'--{item}' for item in _ITEMS)}")
    show(" ".join(_text_of(item, options) for item in options.items))
    return 0


def _text_of(item: str, options: argparse.Namespace) -> str:
    from sz3_split.core.binding.hdf5 import FILTER_ID, plugin_file
    from sz3_split.core.binding.library import installed_file
    from sz3_split.requests.chunk_options import ChunkOptions

    if item == "cflags":
        return f"-I{installed_file('include')}"
    if item == "libs":
        folder = os.path.dirname(installed_file("libsz3_split.so"))
        return f"-L{folder} -Wl,-rpath,{folder} -lsz3_split"
    if item == "fortran-source":
        return installed_file(os.path.join("include", "sz3_split.f90"))
    if item == "sbatch":
        return os.path.join(os.path.dirname(__file__), "sz3_split.sbatch")
    if item == "plugin-path":
        return os.path.dirname(plugin_file())
    parameters = ChunkOptions(
        **shared.keywords(options, (*OF_CHUNKS, WRITE_ONCE))
    ).hdf5_parameters()
    if item == "h5repack" and len(parameters) > _MOST_H5REPACK_WORDS:
        raise UsageError(
            f"these settings take {len(parameters)} parameters, and h5repack holds "
            f"{_MOST_H5REPACK_WORDS}; give fewer fill values and values to keep, or use repack"
        )
    words = ",".join(map(str, parameters))
    # For h5repack, the 0 makes the filter mandatory.
    return (
        f"{FILTER_ID},{words}"
        if item == "nccopy"
        else f"UD={FILTER_ID},0,{len(parameters)},{words}"
    )

"""What MRC and TIFF files share, and MRC itself: a header, and then the values uncompressed."""

import dataclasses
import importlib
import os
import warnings
from typing import Any

from sz3_split.arrays import DType, Shape
from sz3_split.errors import Error, StorageError
from sz3_split.formats import fields
from sz3_split.formats.inventory import Cutout, Inventory, Variable
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import layout_of
from sz3_split.settings import SIGN_KEEPERS, Layout
from sz3_split.storage.files import InputFile


def library(module: str, name: str, extra: str = "images") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Error(
            f"{name} needs {module.partition('.')[0]}, from the extra {extra}: "
            f"install sz3_split[{extra}]"
        ) from None


def image_layout(file: InputFile, path: str, shape: Shape, dtype: DType) -> Layout:
    return layout_of(file.name, shape, dtype).described({"path": path})


def why_exact(file: InputFile, shape: Shape, dtype: DType) -> str | None:
    """Of an array that has no name but its file's."""
    name = os.path.splitext(os.path.basename(file.name))[0]
    return fields.why_exact([fields.Declared([name], dtype, shape)])[0]


def only_array(source: RawSource) -> Inventory:
    """Of a file that is one array after a header."""
    layout = source.layout
    if not layout.nbytes:
        return Inventory()
    variable = Variable(
        ["/data"],
        lambda: Cutout.of_plain(source),
        layout.nbytes,
        is_plain=True,
        why_exact=why_exact(source.file, layout.shape, layout.dtype),
        is_image=True,
        is_main_array=True,
    )
    return Inventory([variable])


def mrc_inventory(file: InputFile) -> Inventory:
    mrcfile = library("mrcfile", file.name)
    try:
        # Many programs write a wrong machine stamp, which mrcfile mends with a warning.
        with (
            warnings.catch_warnings(action="ignore"),
            mrcfile.open(file.path, header_only=True, permissive=True) as opened,
        ):
            header = opened.header
            dtype = mrcfile.utils.data_dtype_from_header(header)
            shape = mrcfile.utils.data_shape_from_header(header)
    except (ValueError, ArithmeticError) as error:
        raise StorageError(f"cannot read {file.name} as MRC: {error}") from error
    layout, start = image_layout(file, "/data", shape, dtype), header.nbytes + int(header.nsymbt)
    if not header.nbytes <= start <= file.size - layout.nbytes:
        raise StorageError(
            f"{file.name} has {file.size} bytes, but its MRC header says {start + layout.nbytes}"
        )
    source = RawSource(file, layout, start)
    # The standard calls bytes signed, but IMOD and older programs may take them as unsigned.
    if layout.dtype.name == "int8":
        source.meaning = dataclasses.replace(source.meaning, kept=SIGN_KEEPERS)
    return only_array(source)

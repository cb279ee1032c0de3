"""The structs and functions of api/private.hpp, and those of sz3_split.h that Python uses.

The headers say what each means. tests/core/test_declarations.py holds this file against them.
"""

import ctypes
import enum
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p
from ctypes import c_double as f64
from ctypes import c_int32 as i32
from ctypes import c_int64 as i64
from ctypes import c_uint64 as u64
from ctypes import c_void_p as address
from typing import Any

MOST_AXES = 32


def fields(type: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, type) for name in names.split()]


class Failure(enum.IntEnum):
    """The results that Python tells apart."""

    SZ3_SPLIT_DAMAGED = -1
    SZ3_SPLIT_NO_MEMORY = -2
    SZ3_SPLIT_NEWER = -5
    SZ3_SPLIT_NO_GPU = -9
    SZ3_SPLIT_GPU_FAILED = -10
    SZ3_SPLIT_NO_GPU_MEMORY = -11
    kNothingMoved = -1000


class RansStep(enum.IntEnum):
    kRansEncode = 0
    kRansMeasure = 1
    kRansPack = 2
    kRansDecode = 3


class sz3_split_options(Structure):
    _fields_ = (
        ("error_bound", f64),
        *fields(i32, "error_mode compressor logscale allow_outliers"),
        ("fill_values", address),
        ("fill_count", i64),
        *fields(i32, "rewritable high_effort"),
        ("keep_values", address),
        ("keep_count", i64),
        *fields(i32, "threads fast_effort"),
        ("reserved", i32 * 14),
    )


class sz3_split_hdf5_options(Structure):
    _fields_ = (
        ("error_bound", f64),
        *fields(i32, "error_mode logscale"),
        ("fill_values", POINTER(f64)),
        ("fill_count", i64),
        *fields(i32, "write_once high_effort"),
        ("keep_values", POINTER(f64)),
        ("keep_count", i64),
        ("fast_effort", i32),
        ("reserved", i32 * 17),
    )


class sz3_split_description(Structure):
    _fields_ = (
        *fields(i32, "type axes"),
        ("shape", i64 * MOST_AXES),
        ("bytes", i64),
        ("error_bound", f64),
        *fields(i32, "logscale compressor"),
    )


class Bytes(Structure):
    _fields_ = (("data", address), ("size", i64))


class ArrayRef(Structure):
    _fields_ = (
        ("data", address),
        *fields(i32, "type axes"),
        *fields(i64 * MOST_AXES, "shape strides"),
    )


class SettingsRef(Structure):
    _fields_ = (
        *fields(i32, "type compressor version logscale entropy effort is_detail"),
        ("plane_axes", ctypes.c_uint32),
        *fields(f64, "bound rms_bound packed_origin"),
        *fields(Bytes, "fills valid_range kept_values"),
    )


_caller = ctypes.py_object


class Callbacks(Structure):
    _fields_ = (
        ("allocate", CFUNCTYPE(address, _caller, i64)),
        ("free", CFUNCTYPE(i64, _caller, address)),
        ("make_result", CFUNCTYPE(address, _caller, i64)),
        ("find_output", CFUNCTYPE(i64, _caller, POINTER(ArrayRef))),
        ("encode", CFUNCTYPE(i64, _caller, POINTER(ArrayRef), f64, POINTER(Bytes))),
        ("decode", CFUNCTYPE(i64, _caller, POINTER(Bytes), POINTER(ArrayRef))),
    )


class Call(Structure):
    _fields_ = (*fields(address, "callbacks caller"), ("card", i64), ("stream", u64))


class Preview(Structure):
    _fields_ = fields(i64 * 4, "shape steps")


class TileOutcome(Structure):
    _fields_ = (("size", i64), *fields(f64, "least greatest"), ("covered_planes", i64))


class PlaneBounds(Structure):
    _fields_ = (("bounds", address), ("least", f64 * 2))


class PlaneSums(Structure):
    _fields_ = (
        *fields(f64, "count low high sum squares magnitudes detail"),
        *fields(f64, "errors error_squares violations"),
        *fields(f64 * 2, "slopes slope_errors"),
    )


class Quality(Structure):
    _fields_ = (
        ("counts", u64 * 4),
        *fields(f64, "max_error max_relative_error"),
        ("sums", i64 * 3 * 4),
        ("has_range", u64 * 2),
        ("ends", u64 * 8),
    )


class CopyBytesTask(Structure):
    _fields_ = (("to", address), ("from", Bytes))


class RansItem(Structure):
    _fields_ = (
        ("values", address),
        ("count", i64),
        *fields(i32, "width is_float"),
        *fields(Bytes, "stream head"),
    )


class FileRuns(Structure):
    _fields_ = (*fields(i64, "file count"), *fields(address, "offsets lengths"))


class StagingSlot(Structure):
    _fields_ = (("memory", address), ("stream", u64))


class Staging(Structure):
    _fields_ = (*fields(i64, "card slot_size threads"), ("slots", POINTER(StagingSlot)))


_call, _settings, _arrays = POINTER(Call), POINTER(SettingsRef), POINTER(ArrayRef)
_tiles, _runs = (_call, _settings, i64, _arrays), (POINTER(FileRuns), address, POINTER(Staging))

# Each function's result, and then its parameters.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "sz3_split_hdf5_parameters": (i64, address, ctypes.c_size_t, POINTER(sz3_split_hdf5_options)),
    "sz3_split_error_details": (c_char_p,),
    "sz3_split_gpu_compile": (i64, c_char_p, i32),
    "szs_best_build": (i64,),
    "szs_choose_build": (None, i64),
    "szs_enter_default_float_mode": (address,),
    "szs_leave_default_float_mode": (None, address),
    "szs_keep_freed_memory": (None, i64),
    "szs_return_freed_memory": (None,),
    "szs_encode_tiles": (i64, *_tiles, i64, POINTER(TileOutcome)),
    "szs_decode_tiles": (i64, *_tiles, POINTER(Bytes)),
    "szs_preview_tiles": (i64, *_tiles, POINTER(Bytes), POINTER(Preview)),
    "szs_measure_tiles": (i64, *_tiles, _arrays, POINTER(Quality)),
    "szs_measure_planes": (i64, *_tiles, _arrays, POINTER(PlaneBounds), i32, POINTER(PlaneSums)),
    "sz3_split_describe": (i64, POINTER(sz3_split_description), address, ctypes.c_size_t),
    "szs_read_bounds": (i64, _settings, POINTER(Bytes), i32, _arrays),
    "szs_plane_axes": (i64, i64, POINTER(i64)),
    "szs_find_extremes": (i64, *_tiles, i32, address),
    "szs_settle": (i64, _settings, i32, f64, i32, _arrays),
    "szs_encode_frames": (i64, _call, i64, _arrays, POINTER(sz3_split_options), address),
    "szs_encode_chunk": (i64, _call, _settings, _arrays),
    "szs_decode_frames": (i64, _call, i64, POINTER(Bytes), _arrays, i64),
    "szs_exponentials": (i64, address, i64),
    "szs_copy_bytes": (i64, _call, i64, POINTER(CopyBytesTask)),
    "szs_rans_max_size": (i64, i64, i32),
    "szs_rans_encode": (i64, address, i64, i32, i32, i32, address),
    "szs_rans_decode": (i64, address, i64, address, i64, i32, i32),
    "szs_rans_scratch_size": (i64, i64, POINTER(RansItem)),
    "szs_rans_on_gpu": (i64, _call, i32, i64, POINTER(RansItem), address, i32, address, address),
    "szs_read_runs": (i64, *_runs, POINTER(f64)),
    "szs_lies_in_memory": (i64, i64),
    "szs_copy_to_mapping": (i64, POINTER(FileRuns), address, address, POINTER(f64)),
    "szs_write_runs": (i64, *_runs, i32, POINTER(f64)),
}

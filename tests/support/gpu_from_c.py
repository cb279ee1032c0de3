"""Calls the functions of sz3_split.h for a GPU, with CuPy's arrays for the pointers."""

import ctypes
from ctypes import c_int32, c_int64, c_size_t, c_void_p

from sz3_split.choices import TYPE_CODES
from sz3_split.core.binding.declarations import sz3_split_options
from sz3_split.core.binding.library import library
from sz3_split.gpu.runtime import load_compiler

Allocate = ctypes.CFUNCTYPE(c_void_p, c_size_t, c_void_p, c_void_p)
Release = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)


class Gpu(ctypes.Structure):
    _fields_ = (
        *(("stream", c_void_p), ("scratch", c_void_p), ("scratch_size", c_size_t)),
        *(("allocate", Allocate), ("release", Release), ("context", c_void_p)),
        ("reserved", c_int32 * 8),
    )


class Layout(ctypes.Structure):
    _fields_ = (
        ("type", c_int32),
        ("axes", c_int32),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", c_void_p),
    )


class Item(ctypes.Structure):
    _fields_ = (
        *(("values", c_void_p), ("count", c_size_t), ("coded", c_void_p), ("size", c_size_t)),
        ("type", c_int32),
    )


def address(array):
    return getattr(array.data, "ptr", None) if hasattr(array, "get") else array.ctypes.data


def call(name, *arguments):
    def passed(one):
        if isinstance(one, ctypes.Structure | ctypes.Array):
            return ctypes.byref(one)
        return c_void_p(address(one) if hasattr(one, "shape") else one)

    load_compiler()
    function = ctypes.CFUNCTYPE(c_int64)((f"sz3_split_gpu_{name}", library()))
    return function(*map(passed, arguments))


def details():
    return library().sz3_split_error_details().decode()


def encode(gpu, frame, values, bound=0.01, **options):
    shape = (c_int64 * values.ndim)(*values.shape)
    layout = Layout(TYPE_CODES[values.dtype.name], values.ndim, shape)
    return call(
        "encode", gpu, frame, frame.size, values, layout, sz3_split_options(bound, **options)
    )


def in_scratch(scratch):
    gpu = Gpu(scratch=address(scratch), scratch_size=scratch.size)
    gpu.kept_alive = scratch
    return gpu

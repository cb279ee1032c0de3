"""Stand-ins for CuPy, a driver and a compiler, which run the real kernels on the host."""

import ctypes
import functools
import itertools
import mmap
import subprocess
import sys
import threading
import weakref
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sz3_split.choices import TYPE_CODES
from sz3_split.core.binding.caller import Caller
from sz3_split.core.binding.device import HOST

from support.core import inner

CORE = Path(__file__).parents[2] / "sz3_split/core"

_libc = ctypes.CDLL(None)
_pinned, _on_card = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()


class DeviceArray(np.ndarray):
    device = SimpleNamespace(id=0)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    def get(self, out=None):
        if out is None:
            return np.array(self)
        assert out.shape == self.shape
        out[...] = self
        return out

    def __dlpack_device__(self):
        return 2, 0

    def __array_function__(self, function, types, arguments, keywords):
        result = super().__array_function__(function, types, arguments, keywords)
        return asarray(result) if function is np.concatenate else result

    def set(self, values):
        # Unlike NumPy, CuPy does not broadcast here.
        assert values.shape == self.shape
        self[...] = values


def empty(shape, dtype):
    """Dirty memory that ends within 16 bytes of a page which may not be touched."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    end = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    pages[:end] = 0xA5
    _on_card[pages.ctypes.data] = pages
    assert _libc.mprotect(ctypes.c_void_p(pages.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    start = (end - size) // 16 * 16
    return pages[start : start + size].view(dtype).reshape(shape).view(DeviceArray)


def asarray(values):
    array = empty(values.shape, values.dtype)
    array.set(values)
    return array


class _NeverRaisedError(Exception):
    pass


def _nothing(*arguments):
    pass


_handles = itertools.count(1)


def _stream(non_blocking=False):
    """Kernels run at once, so there is nothing to wait for."""
    handle = next(_handles) if non_blocking else 0
    return SimpleNamespace(use=_nothing, synchronize=_nothing, ptr=handle)


def _holds(blocks, address):
    held = (reference() for reference in blocks.valuerefs())
    return any(0 <= address - block.ctypes.data < block.size for block in held if block is not None)


def _put(kind, address, value):
    kind.from_address(address).value = value
    return 0


_WORD, _HALF = ctypes.c_uint64, ctypes.c_uint32


class LateDriver:
    """On a stream of its own, it copies only when that is waited for, so that a missing wait gives
    wrong bytes. It refuses a thread that has not chosen its card, and a copy the wrong way.
    """

    def __init__(self, is_hip):
        self.queued, self.allocations = {}, {}
        self._card, self._cards_of_threads = 0 if is_hip else 7, {}

    def current(self, place):
        return _put(_HALF, place, self._current_card())

    def use(self, card):
        self._cards_of_threads[threading.get_native_id()] = card
        return 0

    def _current_card(self):
        return self._cards_of_threads.get(threading.get_native_id(), 99)

    def retain(self, place, number):
        return _put(_WORD, place, self._card)

    def attribute(self, place, which, address):
        return _put(_HALF, place, {2: 2, 9: 0}[which]) if _holds(_on_card, address) else 1

    def allocate(self, place, size, stream):
        memory = empty((-(-size // 256) * 256,), "u1")
        self.allocations[memory.ctypes.data] = memory
        return _put(_WORD, place, memory.ctypes.data)

    def release(self, address, stream):
        del self.allocations[address]
        return 0

    def upload(self, target, source, size, stream):
        return self.copy(source, target, source, size, stream)

    def download(self, target, source, size, stream):
        return self.copy(target, target, source, size, stream)

    def copy(self, host_side, target, source, size, stream):
        if self._current_card() != self._card:
            return 1
        if stream == 0:
            ctypes.memmove(target, source, size)
        elif not _holds(_pinned, host_side):
            return 3
        else:
            self.queued.setdefault(stream, []).append((target, source, size))
        return 0

    def fill(self, target, byte, size, stream):
        ctypes.memset(target, byte, size)
        return 0

    def wait(self, stream):
        for copy in self.queued.pop(stream, []):
            ctypes.memmove(*copy)
        return 0


def _alloc_pinned_memory(size):
    block = np.zeros(size, np.uint8)
    _pinned[block.ctypes.data] = block
    return block


class _Device(nullcontext):
    def use(self):
        pass


cupy = SimpleNamespace(
    ndarray=DeviceArray,
    empty=empty,
    asarray=asarray,
    broadcast_to=lambda array, shape: np.broadcast_to(array, shape, subok=True),
    concatenate=lambda arrays: asarray(np.concatenate(arrays)),
    get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda stream: None),
    cuda=SimpleNamespace(
        Device=_Device,
        Stream=_stream,
        get_current_stream=_stream,
        alloc_pinned_memory=_alloc_pinned_memory,
        memory=SimpleNamespace(OutOfMemoryError=_NeverRaisedError),
        runtime=SimpleNamespace(
            CUDARuntimeError=_NeverRaisedError, getDevice=lambda: 0, getDeviceCount=lambda: 1
        ),
        driver=SimpleNamespace(CUDADriverError=_NeverRaisedError),
    ),
)


@functools.cache
def all_kernels():
    """Each as its program, its element and its instance."""
    caller = Caller(HOST)
    for code in TYPE_CODES.values():
        caller.call(inner("szs_list_kernels"), code)
    lines = b"".join(map(bytes, caller.results)).decode().splitlines()
    return sorted({tuple(line.split(" ")) for line in lines})


class NamingCompiler:
    """Its code for a kernel is only that kernel's name."""

    def __init__(self):
        self._jobs = []

    def Version(self, major, minor):
        return _put(_HALF, major, 1) or _put(_HALF, minor, 0)

    def CreateProgram(self, place, source, program):
        element = ctypes.string_at(source).split(b"\n")[0].removeprefix(b"#define ELEMENT ")
        self._jobs.append(job := [ctypes.string_at(program), element])
        return _put(_WORD, place, id(job))

    def AddNameExpression(self, job, instance):
        words = ctypes.cast(job, ctypes.py_object).value
        words.append(ctypes.create_string_buffer(b" ".join([*words, ctypes.string_at(instance)])))
        return 0

    def GetLoweredName(self, job, instance, place):
        return _put(_WORD, place, ctypes.addressof(ctypes.cast(job, ctypes.py_object).value[2]))

    def GetCodeSize(self, job, place):
        return _put(_WORD, place, 1)

    GetCUBINSize = GetCodeSize


# The method that stands in for each function of CUDA and HIP, with the widths of its parameters.
_FUNCTIONS = {
    ("cuInit", "hipInit"): ("succeed", ""),
    ("cuGetErrorString", "hipDrvGetErrorString"): ("fail", ""),
    ("cuPointerGetAttribute", "hipPointerGetAttribute"): ("attribute", "848"),
    ("cuCtxGetCurrent", "hipGetDevice"): ("current", "8"),
    ("cuCtxSetCurrent", "hipSetDevice"): ("use", "4"),
    ("cuDevicePrimaryCtxRetain", None): ("retain", "84"),
    ("cuDeviceGetAttribute", "hipGetDevicePropertiesR0600"): ("describe", "8"),
    ("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"): ("upload", "8888"),
    ("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync"): ("download", "8888"),
    ("cuStreamSynchronize", "hipStreamSynchronize"): ("wait", "8"),
    ("cuMemsetD8Async", "hipMemsetD8Async"): ("fill", "8188"),
    ("cuMemAllocAsync", "hipMallocAsync"): ("allocate", "888"),
    ("cuMemFreeAsync", "hipFreeAsync"): ("release", "88"),
    ("cuModuleLoadData", "hipModuleLoadData"): ("succeed", ""),
    ("cuModuleGetFunction", "hipModuleGetFunction"): ("find_kernel", "888"),
    ("cuLaunchKernel", "hipModuleLaunchKernel"): ("launch", "8444444488"),
} | {
    (f"nvrtc{name}", f"hiprtc{name}"): (name if count else "succeed", "8" * count)
    for name, count in {
        "Version": 2,
        "CreateProgram": 3,
        "AddNameExpression": 2,
        "GetLoweredName": 3,
        "GetCodeSize": 2,
        "GetCUBINSize": 2,
        "GetCode": 0,
        "GetCUBIN": 0,
        "CompileProgram": 0,
        "DestroyProgram": 0,
    }.items()
}
_KINDS = {"1": ctypes.c_uint8, "4": _HALF, "8": _WORD}


class EmulatedGpu(LateDriver, NamingCompiler):
    """It is NVIDIA's with 32 lanes, and AMD's with 64. A program is built at its first launch."""

    def __init__(self, lanes, folder):
        self._is_hip = {32: False, 64: True}[lanes]
        LateDriver.__init__(self, self._is_hip)
        NamingCompiler.__init__(self)
        self._folder, self._busy = folder, threading.Lock()
        self._build = functools.cache(self._build)
        self._functions = {
            names[self._is_hip]: ctypes.CFUNCTYPE(ctypes.c_int, *map(_KINDS.get, widths))(
                lambda *arguments, method=method: getattr(self, method)(*arguments)
            )
            for names, (method, widths) in _FUNCTIONS.items()
        }
        self._finder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(self._find)

    @contextmanager
    def installed(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "cupy", cupy)
            patch.setenv("SZ3_SPLIT_CACHE", str(self._folder))
            inner("szs_emulate_gpu")(self._finder)
            try:
                yield cupy
            finally:
                inner("szs_emulate_gpu")(None)

    def _find(self, name):
        return ctypes.cast(self._functions.get(name.decode()), ctypes.c_void_p).value

    def succeed(self):
        return 0

    def fail(self):
        return 1

    def describe(self, place):
        if not self._is_hip:
            return _put(_HALF, place, 9)
        ctypes.memmove(place + 1160, b"gfx90a", 7)
        return 0

    def find_kernel(self, place, module, symbol):
        kernel = tuple(ctypes.string_at(symbol).decode().split(" "))
        return (
            _put(_WORD, place, all_kernels().index(kernel) + 1) if kernel in all_kernels() else 500
        )

    def launch(self, handle, blocks, _y, _z, threads, *rest):
        program, element, _ = all_kernels()[handle - 1]
        with self._busy:
            library = self._build(program, element)
            kernel = ctypes.c_void_p.in_dll(library, f"kernel_{handle}")
            library.launch(kernel, blocks, threads, ctypes.c_void_p(rest[-1]))
        return 0

    def _build(self, program, element):
        library = self._folder / f"{program}.{element}.so"
        command = ["c++", "-std=c++17", "-Og", "-shared", "-fPIC", "-fvisibility=hidden"]
        command += ["-fno-strict-aliasing", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]
        # A card faults on a misaligned access, so the host must too.
        command += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
        command += [f"-I{CORE}", f"-DELEMENT={element}", *["-D__HIP__"] * self._is_hip]
        for path in Path(__file__).with_suffix(".hpp"), *CORE.rglob(f"{program}.hip"):
            command += ["-include", path]
        source = "".join(
            f"EXPORTED void* kernel_{handle} = (void*){instance};\n"
            for handle, (*own, instance) in enumerate(all_kernels(), 1)
            if own == [program, element]
        )
        subprocess.run([*command, "-xc++", "-", "-o", library], input=source, text=True, check=True)
        return ctypes.CDLL(library)

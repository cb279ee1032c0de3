"""A stand-in for CuPy that runs the real kernels and their real wrappers on the host."""

import ctypes
import itertools
import mmap
import subprocess
import sys
import threading
import weakref
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from sz3_split.gpu import compiler, driver

_libc = ctypes.CDLL(None)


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


def _driver_function(*parameters):
    return ctypes.CFUNCTYPE(ctypes.c_int, *parameters)


class LateDriver:
    """On a stream of its own, it copies only when that is waited for, so that a missing wait gives
    wrong bytes. It refuses a thread that has not chosen its card, and a copy the wrong way.
    """

    CARD = 7

    def __init__(self, launch):
        self.queued = {}
        self._thread_cards = {}
        word, half, byte = ctypes.c_uint64, ctypes.c_uint32, ctypes.c_uint8
        self._functions = [
            _driver_function(word)(lambda card: self.use(card)),
            _driver_function(*[word] * 4)(lambda *copy: self.copy(copy[1], *copy)),
            _driver_function(*[word] * 4)(lambda *copy: self.copy(copy[0], *copy)),
            _driver_function(word)(lambda stream: self.wait(stream)),
            _driver_function(word, byte, word, word)(self.fill),
            _driver_function(word, *[half] * 7, word, word, word)(launch),
        ]
        self.packed = driver.pack(self._functions, self.CARD)
        # Each array then ends where its pages do.
        self.packed.smallest_allocation = 0

    def use(self, card):
        self._thread_cards[threading.get_native_id()] = card
        return 0

    def copy(self, host_side, target, source, size, stream):
        if self._thread_cards.get(threading.get_native_id()) != self.CARD:
            return 1
        if stream == 0:
            ctypes.memmove(target, source, size)
        elif not _is_pinned(host_side):
            return 2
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


_pinned = weakref.WeakValueDictionary()


def _alloc_pinned_memory(size):
    block = np.zeros(size, np.uint8)
    _pinned[block.ctypes.data] = block
    return block


def _is_pinned(address):
    blocks = (reference() for reference in _pinned.valuerefs())
    return any(
        0 <= address - block.ctypes.data < block.size for block in blocks if block is not None
    )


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


class EmulatedGpu:
    """Compiles each program for the host when it is first launched."""

    def __init__(self, lanes, folder):
        self._vendor = {32: [], 64: ["-D__HIP__"]}[lanes]
        self._folder = folder
        self._libraries = {}
        self._kernels = []
        self._busy = threading.Lock()
        self.driver = LateDriver(self._launch)

    def install(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setattr(driver, "of_current_card", lambda: ctypes.addressof(self.driver.packed))
        monkeypatch.setattr(driver, "find_kernel", self._find_kernel)
        return cupy

    def _find_kernel(self, program, name):
        with self._busy:
            if program not in self._libraries:
                self._libraries[program] = self._build(program)
            library = self._libraries[program]
            self._kernels.append((library, library[name]))
            return len(self._kernels)

    def _launch(self, handle, blocks, _y, _z, threads, *rest):
        library, kernel = self._kernels[handle - 1]
        with self._busy:
            library.launch(kernel, blocks, threads, ctypes.c_void_p(rest[-2]))
        return 0

    def _build(self, program):
        library = self._folder / f"{program}.so"
        command = ["c++", "-std=c++17", "-Og", "-shared", "-fPIC", "-fvisibility=hidden"]
        command += ["-fno-strict-aliasing", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]
        # A card faults on a misaligned access, so the host must too.
        command += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
        command += ["-include", Path(__file__).with_suffix(".hpp"), *self._vendor]
        source = compiler.source_of(program).encode()
        subprocess.run([*command, "-x", "c++", "-", "-o", library], input=source, check=True)
        return ctypes.CDLL(library)

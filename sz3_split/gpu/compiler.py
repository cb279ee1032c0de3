"""Compiles the core's .hip sources with NVRTC or hipRTC, and keeps the results on disk.

The compilers are called directly, because CuPy makes them flush subnormals to zero, and a GPU must
compute the very bits that the CPU does. Nothing here needs a GPU.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from sz3_split.errors import DeviceError

CACHE_VARIABLE = "SZ3_SPLIT_CACHE"
SOURCES = Path(__file__).parent.parent / "core"

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def source_of(program: str) -> str:
    """A program as one text, with each of its includes written out once.

    `sweeps.float` is sweeps.hip for the type float. Each type compiles on its own, so that first
    use waits less.
    """
    program, _, element = program.partition(".")
    seen = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (SOURCES / name).read_text().replace("#pragma once", "")

        def included(match: re.Match[str]) -> str:
            next_line = text.count("\n", 0, match.end()) + 2
            return f'{expand(match[1])}\n#line {next_line} "{name}"'

        return f'#line 1 "{name}"\n{_INCLUDE.sub(included, text)}'

    (path,) = SOURCES.rglob(f"{program}.hip")
    return f"#define ELEMENT {element}\n{expand(str(path.relative_to(SOURCES)))}"


def compile_program(program: str, target: str) -> bytes:
    """Machine code for a target such as `sm_90` or `gfx90a`."""
    return _compiler_for(target).compile(source_of(program), program, target)


def cached_program(program: str, target: str) -> bytes:
    """The same, from the cache if it is there. Any number of processes may share the cache."""
    compiler = _compiler_for(target)
    recipe = repr((compiler.identity(), compiler.options(target), source_of(program)))
    path = _cache_folder() / f"{program}-{_digest(recipe.encode()).hex()[:32]}"
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        digest, code = entry[:32], entry[32:]
        if digest == _digest(code):
            return code
    code = compile_program(program, target)
    # Where the cache cannot be written, each process compiles for itself.
    with contextlib.suppress(OSError):
        _write_whole(path, _digest(code) + code)
    return code


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _cache_folder() -> Path:
    if folder := os.environ.get(CACHE_VARIABLE):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "sz3_split"


def _write_whole(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(data)
        draft.replace(path)


class _Compiler:
    """NVRTC or hipRTC. Their functions differ in little but the prefix."""

    def __init__(self, library: ctypes.CDLL, prefix: str, product: str, flags: list[str]) -> None:
        self._library = library
        self._prefix = prefix
        self._product = product
        self._flags = flags

    def options(self, target: str) -> list[str]:
        return ["-std=c++17", *(flag.format(target=target) for flag in self._flags)]

    def version(self) -> tuple[int, int]:
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        return major.value, minor.value

    def identity(self) -> tuple[object, ...]:
        """Changes with any upgrade. The version does not: hipRTC's is always 9.0."""
        # This is dladdr's Dl_info, whose first field is the library's path.
        found = (ctypes.c_char_p * 4)()
        ctypes.CDLL(None).dladdr(self._library[f"{self._prefix}Version"], found)
        status = os.stat(path := os.path.realpath(found[0] or b""))
        return self.version(), path, status.st_size, status.st_mtime_ns

    def compile(self, source: str, name: str, target: str) -> bytes:
        options = [option.encode() for option in self.options(target)]
        job = ctypes.c_void_p()
        self._call(
            "CreateProgram", ctypes.byref(job), source.encode(), name.encode(), 0, None, None
        )
        try:
            array = (ctypes.c_char_p * len(options))(*options)
            if self._library[f"{self._prefix}CompileProgram"](job, len(options), array):
                log = self._fetch(job, "ProgramLog").rstrip(b"\0").decode(errors="replace")
                raise DeviceError(
                    f"{self._prefix} {'.'.join(map(str, self.version()))} could not compile {name} "
                    f"for {target}; if the card is newer than the compiler, update that\n{log}"
                )
            return self._fetch(job, self._product)
        finally:
            self._call("DestroyProgram", ctypes.byref(job))

    def _fetch(self, job: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{what}Size", job, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if size.value:
            self._call(f"Get{what}", job, buffer)
        return buffer.raw

    def _call(self, function: str, *arguments: Any) -> None:
        if status := self._library[self._prefix + function](*arguments):
            raise DeviceError(f"{self._prefix}{function} failed with status {status}")


def _compiler_for(target: str) -> _Compiler:
    return _hiprtc() if target.startswith("gfx") else _nvrtc()


@functools.cache
def _nvrtc() -> _Compiler:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        library = ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(
            "NVIDIA's run-time compiler, NVRTC, was not found; load the CUDA toolkit, or run "
            "`pip install cuda-pathfinder nvidia-cuda-nvrtc` (nvidia-cuda-nvrtc-cu12 for CUDA 12)"
        ) from error
    exact = ["--ftz=false", "--fmad=false", "--prec-div=true", "--prec-sqrt=true"]
    # Without the second flag, some versions take a generic lambda for a function of the host.
    flags = ["--gpu-architecture={target}", "--device-as-default-execution-space", *exact]
    return _Compiler(library, "nvrtc", "CUBIN", flags)


@functools.cache
def _hiprtc() -> _Compiler:
    root = Path(os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm")
    path = min(map(str, root.glob("lib/libhiprtc.so*")), default="libhiprtc.so")
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise DeviceError(
            f"AMD's run-time compiler, hipRTC, could not be loaded from {root / 'lib'} ({error}); "
            "set ROCM_PATH to the folder where ROCm is installed"
        ) from error
    flags = ["--offload-arch={target}", "-O3", "-ffp-contract=off"]
    return _Compiler(library, "hiprtc", "Code", [*flags, "-fno-gpu-flush-denormals-to-zero"])

"""The functions of sz3_split.h for a GPU give the CPU's bytes, on a card and emulated."""

import importlib.util
import shlex
import shutil
from ctypes import c_int64
from pathlib import Path

import numpy as np
import pytest

import sz3_split
from sz3_split.choices import MODE_CODES, TYPE_CODES

from support import programs, read, same_bits, smooth
from support.gpu import needs_gpu
from support.gpu_from_c import (
    Allocate,
    Gpu,
    Item,
    Release,
    address,
    call,
    details,
    encode,
    in_scratch,
)
from support.special_values import MARKERS, SKEWED

DAMAGED, BAD_ARGUMENT, TOO_SMALL, NO_GPU_MEMORY = -1, -3, -4, -11
VALUES = smooth((9, 20, 30))


def round_trip(cupy, gpu, values, bound=0.01, effort="default"):
    """The frame lies at an odd address."""
    expected = sz3_split.encode(values, error_bound=bound, effort=effort)
    frame, out = cupy.empty((values.nbytes + 65,), "u1")[1:], cupy.empty(values.shape, values.dtype)
    asked = (
        {"bound": 0.1, "error_mode": MODE_CODES["detail"]} if bound == "auto" else {"bound": bound}
    )
    size = encode(
        gpu, frame, cupy.asarray(values), **asked, fast_effort=effort == "fast", threads=4
    )
    assert size == len(expected), details()
    assert frame[:size].get().tobytes() == expected
    assert call("decode", gpu, out, out.nbytes, None, frame, size) == values.nbytes, details()
    assert same_bits(out.get(), sz3_split.decode(expected))


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_frames_with_the_drivers_memory(cupy, effort):
    round_trip(cupy, None, VALUES, effort=effort)


def test_frames_with_the_callers_allocator(cupy):
    held, contexts = {}, set()

    def allocate(size, stream, context):
        memory = cupy.empty((size + 256,), "u1")
        held[start := address(memory) + -address(memory) % 256] = memory
        contexts.add(context)
        return start

    gpu = Gpu(allocate=Allocate(allocate), release=Release(lambda at, *_: held.pop(at)), context=5)
    round_trip(cupy, gpu, VALUES)
    assert (held, contexts) == ({}, {5})


def promised_scratch(cupy, values, least_width=4):
    return cupy.empty(
        ((16 << 20) + values.size * 16 * max(values.itemsize, least_width) + 1,), "u1"
    )[1:]


def test_frames_in_the_callers_scratch_memory(cupy):
    values = np.where(VALUES > 70, np.nan, VALUES).astype("f4")
    round_trip(cupy, in_scratch(promised_scratch(cupy, values)), values)


@pytest.mark.parametrize("effort", ["fast", "default"])
@pytest.mark.parametrize("name", [*MARKERS, *SKEWED, "noise"])
def test_the_scratch_memory_that_the_header_names_suffices(card, name, effort):
    noise = np.random.default_rng(0).integers(0, 2**32, (6, 40, 50), "u4").view("f4"), 1e-3
    values, bound, *_ = (MARKERS | SKEWED).get(name, noise)
    values = np.tile(values, (8, 6, 8))
    round_trip(card, in_scratch(promised_scratch(card, values)), values, bound, effort)
    round_trip(card, in_scratch(promised_scratch(card, values, 8)), values, "auto", effort)


def test_a_description_and_damage(cupy):
    frame = np.frombuffer(sz3_split.encode(VALUES, error_bound=0.01), "u1").copy()
    description = (c_int64 * 36)()
    assert call("describe", None, description, cupy.asarray(frame), frame.size) == 0
    assert description[1:4] == list(VALUES.shape)
    frame[50] ^= 1
    out = cupy.asarray(VALUES)
    assert call("decode", None, out, out.nbytes, None, cupy.asarray(frame), frame.size) == DAMAGED
    assert same_bits(out.get(), VALUES)


def test_mistakes_are_error_codes_with_their_cause(cupy):
    frame, values, host = (
        cupy.empty((VALUES.nbytes,), "u1"),
        cupy.asarray(VALUES),
        np.empty(9000, "u1"),
    )
    release = Release(lambda *_: None)
    from_host = Allocate(lambda *_: address(host))
    for arguments, code, words in [
        ((None, frame, VALUES), BAD_ARGUMENT, "`values` points to the host's memory"),
        ((None, host, values), BAD_ARGUMENT, "`frame` points to the host's memory"),
        ((in_scratch(host), frame, values), BAD_ARGUMENT, "scratch points to the host's memory"),
        ((None, frame[:100], values), TOO_SMALL, "capacity"),
        ((in_scratch(cupy.empty((9000,), "u1")), frame, values), NO_GPU_MEMORY, "has 9000 bytes"),
        (
            (Gpu(allocate=Allocate(lambda *_: None), release=release), frame, values),
            NO_GPU_MEMORY,
            "allocator",
        ),
        ((Gpu(allocate=from_host, release=release), frame, values), BAD_ARGUMENT, "a GPU's memory"),
        ((Gpu(allocate=from_host), frame, values), BAD_ARGUMENT, "both allocate and release"),
        ((Gpu(reserved=(0, 1)), frame, values), BAD_ARGUMENT, "reserved"),
    ]:
        assert encode(*arguments) == code
        assert words in details()
    round_trip(cupy, None, VALUES)


def rans_items(cupy, arrays):
    """They refer to the arrays that come with them."""
    on_card = [cupy.asarray(array) for array in arrays]
    rooms = [cupy.empty((array.nbytes + 200,), "u1") for array in arrays]
    items = [
        Item(address(values), values.size, address(room), room.size, TYPE_CODES[values.dtype.name])
        for values, room in zip(on_card, rooms, strict=True)
    ]
    return (Item * len(items))(*items), on_card, rooms


def test_a_batch_of_rans_streams(cupy):
    arrays = [VALUES.ravel().astype(dtype)[:5001] for dtype in ("u1", "f2", "f4", "c16")]
    arrays.append(np.empty(0, "i4"))
    items, on_card, rooms = rans_items(cupy, arrays)
    sizes, sound = cupy.empty((5,), "i8"), cupy.empty((5,), "u1")
    scratch = cupy.empty((call("rans_scratch_size", items, 5) + 1,), "u1")[1:]
    assert call("rans_encode", in_scratch(scratch), items, 5, sizes) == 0, details()
    for expected, room, size in zip(sz3_split.rans.encode(arrays), rooms, sizes.get(), strict=True):
        assert room[:size].get().tobytes() == expected[16:].tobytes()

    for values in on_card:
        values[...] = 0
    sizes[1] -= 2
    assert call("rans_decode", in_scratch(scratch), items, 5, sizes, sound) == 0, details()
    assert sound.get().tolist() == [1, 0, 1, 1, 1]
    assert all(same_bits(on_card[i].get(), arrays[i]) for i in (0, 2, 3))

    assert call("rans_encode", None, items, 5, np.empty(5, "i8")) == BAD_ARGUMENT
    items[2].size = 100
    assert call("rans_encode", None, items, 5, sizes) == TOO_SMALL


@needs_gpu
def test_rans_does_not_wait_for_the_callers_stream():
    import cupy

    items, *_arrays = rans_items(cupy, [VALUES.ravel()])
    sizes, sound, held = cupy.zeros(1, "i8"), cupy.zeros(1, "u1"), cupy.ones(1, "i4")
    # It gives up after some seconds, so that a call which does wait fails the test.
    loop = "for (auto start = clock64(); *on && clock64() - start < 1e10;);"
    hold = cupy.RawKernel(f'extern "C" __global__ void hold(volatile int* on) {{{loop}}}', "hold")
    stream, other = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    scratch = cupy.empty(call("rans_scratch_size", items, 1), "u1")
    gpu = Gpu(stream.ptr, address(scratch), scratch.size)
    # Loading a kernel may wait for the card, so the first round is not held up.
    for is_held in (False, True):
        cupy.cuda.Device().synchronize()
        if is_held:
            hold((1,), (1,), (held,), stream=stream)
        statuses = (
            call("rans_encode", gpu, items, 1, sizes),
            call("rans_decode", gpu, items, 1, sizes, sound),
        )
    is_waiting = not stream.done
    held.set(np.zeros(1, "i4"), stream=other)
    stream.synchronize()
    assert (statuses, is_waiting, sound.get().tolist()) == ((0, 0), True, [1])


def example():
    (text,) = (one for one in programs.examples("docs/c-library.md", "c") if "cudaMalloc" in one)
    return text


@needs_gpu
def test_the_manuals_example_gives_the_bytes_that_python_gives():
    Path("gpu_example.c").write_text(example())
    (command,) = (one for one in programs.examples("docs/c-library.md", "bash") if "cudart" in one)
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    programs.output_of("sh", "-ec", command, CUDA_HOME=toolkit)
    z, y, x = np.indices((32, 48, 64), np.float32)
    assert read("field.frame") == sz3_split.encode((x * y + z * z) / 64, error_bound=0.01)


@needs_gpu
def test_frames_and_a_rans_batch_from_fortran():
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    sources = programs.config("--fortran-source"), Path(__file__).parent / "c" / "on_card.f90"
    libraries = *shlex.split(programs.config("--libs")), f"-L{toolkit}/lib64", "-lcudart"
    programs.output_of("gfortran", "-std=f2018", "-Wall", *sources, *libraries, "-o", "on_card")
    assert programs.output_of("./on_card") == "all agree\n"


@pytest.mark.toolchain
@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_the_manuals_example_builds_for_both_vendors(vendor, folder):
    text = example()
    if vendor == "cuda":
        (packages,) = importlib.util.find_spec("nvidia").submodule_search_locations
        flags = [f"-isystem{packages}/cu13/include", f"{packages}/cu13/lib/libcudart.so.13"]
    else:
        text = text.replace("<cuda_runtime", "<hip/hip_runtime").replace("cuda", "hip")
        flags = ["-D__HIP_PLATFORM_AMD__", "-lamdhip64"]
    Path("example.c").write_text(text)
    assert programs.in_wheel(folder).compile("example.c", *flags).exists()

"""Frames on the GPU have the CPU's bytes: on a card, and emulated with 32 and with 64 lanes."""

import sys

import numpy as np
import pytest

import sz3_split
from sz3_split import DamageError, DeviceError, decode, encode
from sz3_split.core.binding.device import HOST
from sz3_split.core.binding.parts import copy_runs
from sz3_split.frames import encode_as_requested
from sz3_split.gpu.backends import current_gpu
from sz3_split.requests.request import Request

from reference import frame as reference
from support import ALL_TYPES, harness, programs, same_bits, smooth
from support.core import checksums
from support.differences import DIFFERENCES
from support.forms import EXACT, PATTERNS, RASTERS
from support.frames import FRAME_INPUTS, field_of, forgeries, outcome_of, rain, unlike_arrays
from support.gpu import needs_gpu, skip_if_slow
from support.planes import PLANES
from support.special_values import MARKERS, NEAR_A_FILL, SKEWED


def check_against_cpu(cupy, values, **keywords):
    expected = encode(values, **keywords)
    frame = encode(cupy.asarray(values), **keywords)
    assert isinstance(frame, cupy.ndarray)
    assert frame.get().tobytes() == expected
    assert same_bits(decode(frame).get(), decode(expected))


@pytest.mark.parametrize("name", DIFFERENCES)
def test_every_way_through_the_difference_form(cupy, name):
    values, bound = DIFFERENCES[name]
    skip_if_slow(cupy, values.dtype)
    check_against_cpu(cupy, values, error_bound=bound, effort="fast")


@pytest.mark.parametrize("name", RASTERS | PATTERNS)
def test_every_way_through_the_raster_form_and_patterns(cupy, name):
    values, bound, keywords = (RASTERS | PATTERNS)[name]
    skip_if_slow(cupy, values.dtype)
    check_against_cpu(cupy, values, error_bound=bound, **keywords)


@pytest.mark.parametrize("name", EXACT)
def test_every_numbering(cupy, name):
    values, _ = EXACT[name]
    skip_if_slow(cupy, values.dtype)
    for effort in ("default", "fast"):
        check_against_cpu(cupy, values, compressor="lossless", effort=effort)


@pytest.mark.parametrize("name", PLANES)
def test_a_bound_for_each_plane(cupy, name):
    values, keywords = PLANES[name]
    skip_if_slow(cupy, values.dtype)
    check_against_cpu(cupy, values, error_bound="auto", **keywords)
    sz3_split.compress(values, "a.szsplit", error_bound="auto", **keywords)
    assert sz3_split.verify("a.szsplit", values, device="gpu") == sz3_split.verify(
        "a.szsplit", values
    )


FORGED = {
    "scaled": (PLANES["five decades"][0][:2], "auto", {}),
    "differences": (*DIFFERENCES["every short width"], {"effort": "fast"}),
    "raster": RASTERS["a line"],
    "pattern": PATTERNS["rows"],
    **{name: (EXACT[name][0], 0, {}) for name in ("both signs", "decimals", "few levels")},
}


@pytest.mark.parametrize("name", FORGED)
def test_a_forged_frame_has_the_cpus_outcome(cupy, name):
    values, bound, keywords = FORGED[name]
    frame = encode(values, error_bound=bound, **keywords)
    for forged in forgeries(
        frame, [*range(22, 70, 2), *range(70, len(frame) - 8, len(frame) // 12)]
    ):
        assert same_bits(outcome_of(cupy.asarray(forged)), outcome_of(forged))


@pytest.mark.parametrize("name", FRAME_INPUTS)
def test_hard_inputs(cupy, name):
    values, bound, keywords = FRAME_INPUTS[name]
    skip_if_slow(cupy, values.dtype)
    check_against_cpu(cupy, values, error_bound=bound, **keywords)


@pytest.mark.parametrize("name", MARKERS | SKEWED)
def test_markers_and_means(cupy, name):
    values, bound, *_ = (MARKERS | SKEWED)[name]
    skip_if_slow(cupy, values.dtype)
    check_against_cpu(cupy, values, error_bound=bound)
    check_against_cpu(cupy, values, error_bound=bound, effort="fast")
    on_grid = encode_as_requested(
        cupy.asarray(values), Request.of(error_bound=bound), rewritable=True
    )
    assert on_grid.get().tobytes() == encode_as_requested(
        values, Request.of(error_bound=bound), rewritable=True
    )


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type_in_every_mode(cupy, dtype):
    skip_if_slow(cupy, dtype)
    values = field_of((7, 33, 41), dtype)
    values[2:5, 9:20] = 77
    check_against_cpu(cupy, values, compressor="lossless")
    for mode, number in (("abs", 2), ("rel", 0.01), ("pwrel", 0.05), ("psnr", 45)):
        for effort in ("default", "fast"):
            keywords = {"error_mode": mode, "fill_value": 77, "effort": effort}
            check_against_cpu(cupy, values, error_bound=number, **keywords)
    request = Request.of(error_bound=0.1, compressor="spline", logscale=True)
    on_grid = encode_as_requested(cupy.asarray(values), request, rewritable=True)
    assert on_grid.get().tobytes() == encode_as_requested(values, request, rewritable=True)


def test_a_tile_that_is_large_enough_for_a_pilot(cupy):
    values = smooth((64, 91, 91))
    values[30:34, 40:50] = np.nan
    check_against_cpu(cupy, values, error_bound=75, error_mode="psnr")


@pytest.mark.parametrize("shape", [(), (0, 3), (50, 3), (2, 3, 2, 3, 2, 17), (9, 20, 30)], ids=str)
def test_any_shape_and_strides(cupy, shape):
    values = field_of(shape, "f4")
    expected = encode(values, error_bound=0.1)
    for step in (1, -2):
        whole = cupy.asarray(np.full([abs(step) * n + 2 for n in shape[::-1]], 77, "f4"))
        view = whole.T[(*(slice(1, -1) for _ in shape), ...)][
            (*(slice(None, None, step) for _ in shape), ...)
        ]
        view[...] = cupy.asarray(values)
        assert encode(view, error_bound=0.1).get().tobytes() == expected
        assert decode(expected, out=view) is view
        assert same_bits(view.get(), decode(expected))
        view[...] = 77
        assert (whole.get() == 77).all()


@pytest.mark.parametrize("keywords", [{}, {"effort": "fast"}, {"error_mode": "rel"}], ids=str)
def test_a_list_has_the_bytes_of_single_calls(cupy, keywords):
    arrays = unlike_arrays()
    expected = [encode(array, error_bound=0.01, **keywords) for array in arrays]
    frames = encode([cupy.asarray(array) for array in arrays], error_bound=0.01, **keywords)
    assert [frame.get().tobytes() for frame in frames] == expected
    for found, frame in zip(decode(frames), expected, strict=True):
        assert same_bits(found.get(), decode(frame))


@pytest.mark.parametrize("name", NEAR_A_FILL)
def test_patches_on_a_grid(cupy, name):
    values, bound = NEAR_A_FILL[name]
    skip_if_slow(cupy, values.dtype)
    request = Request.of(error_bound=bound, fill_value=0)
    frame = encode_as_requested(cupy.asarray(values), request, rewritable=True)
    assert frame.get().tobytes() == encode_as_requested(values, request, rewritable=True)


def test_a_frame_on_the_card_decodes_to_the_host(cupy):
    values = smooth((9, 20, 30))
    out = decode(encode(cupy.asarray(values), error_bound=0.1), out=np.empty_like(values))
    assert same_bits(out, decode(encode(values, error_bound=0.1)))


def test_checksums_and_copies_at_any_alignment(cupy):
    data = np.random.default_rng(0).integers(0, 256, 200_000, np.uint8)
    sizes = np.array([0, 1, 7, 16, 100, 143, 240, 241, 1024, 1025, 3000, 32768, 33793, 70_001])
    starts, seeds = np.arange(sizes.size), np.arange(sizes.size, dtype=np.uint64) << 59
    on_card = cupy.asarray(data)
    found = checksums(current_gpu(), on_card, starts, sizes, seeds)
    assert same_bits(found, checksums(HOST, data, starts, sizes, seeds))

    places, expected = (sizes + 3).cumsum() - sizes, np.zeros_like(data)
    target = cupy.asarray(expected)
    copy_runs(current_gpu(), target, places, on_card, starts, sizes)
    copy_runs(HOST, expected, places, data, starts, sizes)
    assert same_bits(target.get(), expected)


def test_a_forged_frame_gets_the_verdict_of_the_cpu(cupy):
    values = smooth((3, 10, 21)) - 50
    values[1, 2:6] = np.nan
    body, refused = encode(values, error_bound=0.05, logscale=True)[:-8], 0
    for place in range(20, len(body), 9):
        forged = bytearray(body)
        forged[place] ^= 1 << place % 8
        forged = np.frombuffer(forged + reference.checksum(forged), np.uint8)
        try:
            expected = decode(forged)
        except DamageError:
            refused += 1
            with pytest.raises(DamageError):
                decode(cupy.asarray(forged))
        else:
            assert same_bits(decode(cupy.asarray(forged)).get(), expected)
    assert refused


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"logscale": True},
        {"fill_value": 7},
        {"error_mode": "rel"},
        {"error_mode": "psnr", "error_bound": 75},
    ],
)
def test_many_tiles(card, keywords):
    values = smooth((70, 301, 523))
    values[values > 110] = 7
    check_against_cpu(card, values, **{"error_bound": 0.002} | keywords)


@pytest.mark.parametrize("bound", [1e-3, 0.1, 3])
def test_many_tiles_of_which_some_need_a_shift(card, bound):
    values = rain((70, 301, 523))
    values[:20] = smooth((20, 301, 523)) - 60
    values[50:, 100:200] = np.nan
    check_against_cpu(card, values, error_bound=bound)


@pytest.mark.parametrize("compressor", ["spline", "lossless"])
def test_enough_values_to_keep_every_team_busy(card, compressor):
    values = np.tile(smooth((70, 301, 523)), (7, 1, 1))
    assert values.size > 1 << 26
    keywords = {"error_bound": 0.002} if compressor == "spline" else {}
    check_against_cpu(card, values, compressor=compressor, **keywords)


def test_noise_of_many_tiles_is_stored(card):
    noise = np.random.default_rng(0).integers(0, 256, (300, 200, 100), np.uint8)
    frame = encode(card.asarray(noise).T, compressor="lossless")
    assert frame.get().tobytes() == encode(noise.T, compressor="lossless")
    assert same_bits(decode(frame, out=card.empty_like(noise).T).get(), noise.T)


@needs_gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_tensors_are_coded_on_the_current_stream_of_pytorch(dtype):
    torch = pytest.importorskip("torch")
    host = torch.from_numpy(smooth((40, 300, 300))).to(getattr(torch, dtype))
    expected = encode(host.mT, error_bound=0.5)
    for stream in torch.cuda.default_stream(), torch.cuda.Stream():
        with torch.cuda.stream(stream):
            source = host.cuda()
            tensor = torch.zeros_like(source)
            torch.cuda._sleep(20_000_000)
            tensor.copy_(source)
            frame = encode(tensor.requires_grad_().mT, error_bound=0.5)
            restored = decode(frame)
            assert frame.is_cuda
            assert restored.is_cuda
            assert torch.equal(frame.cpu(), expected)
            assert torch.equal(restored.cpu(), decode(expected))


@needs_gpu
def test_a_tensor_leaves_the_stream_that_cupy_was_told_to_use():
    torch, cuda = pytest.importorskip("torch"), pytest.importorskip("cupy").cuda
    tensor, stream = torch.rand(30, 40, device="cuda"), cuda.Stream()
    stream.use()
    try:
        decode(encode(tensor, error_bound=0.1), out=tensor)
        assert cuda.get_current_stream().ptr == stream.ptr
    finally:
        cuda.Stream.null.use()


def test_out_of_memory_is_a_device_error_and_loses_nothing(card):
    values, pool = card.asarray(smooth((64, 256, 256))), card.cuda.MemoryPool()
    expected = encode(values, error_bound=0.1)
    pool.set_limit(values.nbytes + (1 << 20))
    with card.cuda.using_allocator(pool.malloc):
        for call in lambda: encode(values, error_bound=0.1), lambda: decode(expected):
            with pytest.raises(DeviceError, match="out of memory"):
                call()
    assert (encode(values, error_bound=0.1) == expected).all()


@pytest.mark.mpi
@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=needs_gpu, id="card")])
def test_two_ranks_pass_a_field_as_in_the_manual(library):
    example = programs.examples("docs/gpu.md", "py")[0].replace("cupy", library)
    example += "\n    print(type(received).__module__)"
    words = [*harness.MPIRUN, "-n", 2, sys.executable, "-m", "mpi4py", "-c", example]
    done = harness.finish(harness.start(words))
    assert (done.returncode, done.stdout.split()) == (0, [library]), done.stderr

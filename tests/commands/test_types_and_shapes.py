"""16-bit floats, complex values, scalars, empty arrays and many axes, in containers."""

import math

import h5py
import numpy as np
import pytest

import sz3_split
from sz3_split import cli

from reference import container as reference
from support import CODECS, LOSSY, assert_promises, bound_for, read, round_trip, same_bits, smooth

NEW_TYPES = ["float16", "bfloat16", "complex64", "complex128"]
SHAPES = [(), (0,), (3, 0, 5), (3, 2, 4, 5, 6), (2, 1) * 3 + (1,) * 24 + (3, 4)]


def sample(dtype, shape=(6, 9, 10)):
    values = smooth(shape or (1,), np.float64).reshape(shape)
    return np.array(values * (1 - 3j) + 7j if "complex" in dtype else values).astype(dtype)


def succeed(*words):
    assert cli.run(list(map(str, words))) == 0


@pytest.mark.parametrize("dtype", NEW_TYPES)
@pytest.mark.parametrize("codec", CODECS)
def test_every_type_with_every_codec(codec, dtype):
    values = sample(dtype)
    values[0, :2], values[1, 1, 1], values[2, 2, 2] = -9, np.nan, np.inf
    for logscale in (False, True)[: 1 + (codec in LOSSY)]:
        round_trip(values, depth=4, fill_value=-9, logscale=logscale, **bound_for(codec, 0.5))
        assert sz3_split.verify("trip.szsplit", values).bound_holds
        decoded = sz3_split.decompress("trip.szsplit")
        assert same_bits(reference.decode(read("trip.szsplit"))[0], decoded)
        assert same_bits(sz3_split.open("trip.szsplit")[3:, 2], decoded[3:, 2])


@pytest.mark.parametrize("shape", SHAPES, ids=len)
@pytest.mark.parametrize("codec", CODECS)
def test_every_shape_with_every_codec(codec, shape):
    values = sample("float32", shape) if 0 not in shape else np.empty(shape, "f4")
    round_trip(values, depth=2, verify=True, **bound_for(codec, 0.1))
    decoded = sz3_split.decompress("trip.szsplit", salvage=True)
    assert same_bits(reference.decode(read("trip.szsplit"))[0], decoded)
    assert same_bits(sz3_split.open("trip.szsplit")[...], decoded)


@pytest.mark.parametrize("ending", ["npy", "h5", "raw"])
@pytest.mark.parametrize(
    ("dtype", "shape"), [(t, (6, 9, 10)) for t in NEW_TYPES] + [("int16", s) for s in SHAPES]
)
def test_files_and_commands(dtype, shape, ending):
    values = sample(dtype, shape) if 0 not in shape else np.empty(shape, dtype)
    sz3_split.compress(values, "exact", compressor="lossless")
    succeed("decompress", "-i", "exact", "-o", path := f"in.{ending}")
    if ending == "h5":
        with h5py.File(path) as file:
            assert np.array_equal(file["data"][...], values)
    elif ending == "npy":
        assert same_bits(np.load(path).view(dtype), values)
    elif not (shape and values.size):
        assert read(path) == values.tobytes()
        return
    described = ["-i", path, "--data_type", dtype, *["-d", *shape[::-1]] * (ending == "raw")]
    coding = ["-e", 0.01, "--error-mode", "rel", "--compressor", "spline"]
    succeed("compress", *described, *coding, "-o", "c")
    succeed("verify", "-i", "c", "--original", path)
    succeed("info", "-i", "c")
    assert cli.run(list(map(str, ["estimate", *described, *coding]))) == (0 if values.size else 2)
    assert_promises(values, sz3_split.decompress("c"), sz3_split.open("c").error_bound)


@pytest.mark.parametrize("dtype", NEW_TYPES)
def test_big_endian_raw_files(dtype):
    sample(dtype).byteswap().tofile("in")
    keywords = {"shape": (6, 9, 10), "dtype": dtype, "byte_order": "big"}
    sz3_split.compress("in", "c", compressor="lossless", **keywords)
    sz3_split.decompress("c", "out")
    assert read("out") == read("in")
    assert same_bits(sz3_split.decompress("c"), sample(dtype))


@pytest.mark.parametrize("dtype", NEW_TYPES)
def test_random_bits_fit_in_a_record(dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(16 * 999), dtype)
    sz3_split.compress(values, "c", error_bound=1e-30, compressor="spline", verify=True)
    sz3_split.compress(values, "c", compressor="lossless", verify=True)
    assert same_bits(sz3_split.decompress("c"), values)


def test_the_bound_of_complex_values_is_on_the_modulus():
    values = sample("complex128")
    summary = sz3_split.compress(values, "c", error_bound=0.01, error_mode="rel")
    assert summary.error_bound == pytest.approx(0.01 * np.ptp(values.imag))
    sz3_split.compress(values, "c", error_bound=60, error_mode="psnr")
    rms = math.sqrt(np.mean(np.abs(sz3_split.decompress("c") - values) ** 2))
    psnr = 20 * math.log10(np.ptp(values.imag) / rms)
    assert 60 <= psnr == pytest.approx(sz3_split.verify("c", values).psnr)

    sz3_split.compress(values, "c", error_bound=1)
    moved = sz3_split.decompress("c")
    moved[3, 4, 5] += 0.8 + 0.8j
    found = sz3_split.verify("c", moved)
    assert (found.violations, found.max_error) == (1, pytest.approx(0.8 * math.sqrt(2)))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "complex64"])
def test_a_valid_range_holds_for_each_part(dtype):
    values = sample(dtype)
    sz3_split.compress(values, "exact", compressor="lossless")
    sz3_split.decompress("exact", "in.h5")
    with h5py.File("in.h5", "r+") as file:
        file["data"].attrs["valid_range"] = [-100.3, 50.3]
    sz3_split.compress("in.h5", "c", error_bound=9, verify=True)
    for part in (np.real, np.imag):
        wanted, found = (part(each).astype(float) for each in (values, sz3_split.decompress("c")))
        invalid = (wanted < -100.3) | (wanted > 50.3)
        assert np.array_equal((found < -100.3) | (found > 50.3), invalid)
        assert np.array_equal(found[invalid], wanted[invalid])


def test_plot_draws_complex_values_of_five_axes():
    np.save("in.npy", sample("complex64", (2, 2, 3, 8, 9)))
    sz3_split.compress("in.npy", "c", error_bound=0.1)
    succeed("plot", "-i", "c", "--original", "in.npy", "-o", "c.svg")
    assert b"the bound holds" in read("c.svg")


@pytest.mark.parametrize("shape", [(), (2, 3, 2, 4, 5)], ids=len)
@pytest.mark.parametrize("dtype", NEW_TYPES)
def test_arrays_on_a_gpu(cupy, dtype, shape):
    values, keywords = sample(dtype, shape), {"error_bound": 0.5, "compressor": "spline"}
    sz3_split.compress(values, "host", **keywords)
    sz3_split.compress(cupy.asarray(values), "card", verify=True, **keywords)
    sz3_split.compress(values, "sent", device="gpu", verify=True, **keywords)
    assert read("card") == read("sent") == read("host")
    assert same_bits(sz3_split.decompress("sent", device="gpu"), sz3_split.decompress("host"))
    sz3_split.decompress("card", out := cupy.empty(shape, values.dtype))
    assert same_bits(out.get(), sz3_split.decompress("host"))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", NEW_TYPES)
def test_pytorch_tensors(dtype, device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    values = sample(dtype)
    tensor = torch.from_numpy(values.view("u1")).view(getattr(torch, dtype)).to(device)
    sz3_split.compress(tensor.conj(), "c", compressor="lossless")
    assert same_bits(sz3_split.decompress("c"), values.conj() if "complex" in dtype else values)
    sz3_split.decompress("c", out := torch.empty_like(tensor))
    assert torch.equal(out, tensor.conj())

"""Sample fields, and a check of the promises that shares no code with the product's."""

import glob
import math
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import ml_dtypes  # noqa: F401  # It teaches NumPy the name bfloat16.
import numpy as np
import pytest

import sz3_split
from sz3_split.execution.actors import Helper

from support import harness

LOSSY = ["sz3", "zfp", "spline"]
CODECS = [*LOSSY, "lossless"]
INTEGER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = ["float32", "float64", *INTEGER_TYPES]
ALL_TYPES = [*TYPES, "float16", "bfloat16", "complex64", "complex128"]
RAW = ["-i", "in.f32", "-d", 70, 60, 38]
# With type and byte order stated nothing is sampled, so a test that slows reads slows only tiles.
COMPRESS = ["compress", *RAW, "--data_type", "<f4", "-e", 0.01, "--depth", 4]

needs_data = pytest.mark.skipif(harness.DATA is None, reason="SZ3_SPLIT_DATA is not set")


def smooth(shape, dtype=np.float32, seed=0):
    """From 0 to about 120. Integers and IEEE basic operations make it the same everywhere."""
    field = np.zeros(shape)
    for axis, index in enumerate(np.indices(shape, sparse=True)):
        phase = (index * (3 + axis) + 17 * seed) % 200 / 100 - 1
        field = field + (1 - phase * phase) * (1 + field / 64) * 80 / len(shape)
    scrambled = (np.arange(field.size, dtype=np.uint64) + np.uint64(seed + 1)) ** np.uint64(3)
    noise = (scrambled * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(54)).reshape(shape) / 2**14
    return (field + noise).astype(dtype)


def stretched(shape):
    """Like `smooth` in float64, but it reaches 0 and 120 however small it is."""
    field = smooth(shape, np.float64)
    return (field - field.min()) / np.ptp(field) * 120


def write_sample_volume(path, shape):
    """The manual's temperature field, made the way that its readers make it."""
    script = Path(__file__).parents[2] / "scripts/sample_volume.py"
    subprocess.run([sys.executable, script, path, *map(str, shape[::-1])], check=True)
    return np.fromfile(path, np.float32).reshape(shape)


def bound_for(compressor, bound):
    return {"compressor": compressor, "error_bound": None if compressor == "lossless" else bound}


def same_bits(a, b):
    return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()


def assert_mean(original, decoded):
    finite = np.isfinite(original)
    wanted, found = (values[finite].astype(np.longdouble) for values in (original, decoded))
    assert abs((found - wanted).sum()) <= 1e-3 * np.abs(wanted).sum()


def assert_promises(original, decoded, bound, *, logscale=False, fills=(), overwritten=False):
    """Once some values are `overwritten`, their errors no longer cancel those of the others."""
    assert (decoded.shape, decoded.dtype) == (original.shape, original.dtype)
    fills = np.array(fills, original.dtype)
    if original.dtype.kind == "c":
        finite = np.isfinite(original)
        errors = np.abs(original[finite] - decoded[finite])
        assert (
            errors <= (math.expm1(bound) * np.abs(original[finite]) if logscale else bound)
        ).all()
        for part in (np.real, np.imag):
            more = {"logscale": logscale, "fills": part(fills), "overwritten": overwritten}
            assert_promises(part(original), part(decoded), bound, **more)
        return
    exact = ~np.isfinite(original) | np.isin(original, fills) | (not bound)
    if logscale:
        exact |= original == 0
    assert same_bits(original[exact], decoded[exact])
    wanted, found = original[~exact], decoded[~exact]
    assert not np.isin(found, fills).any()
    if wanted.size:
        assert wanted.min() <= found.min() <= found.max() <= wanted.max()
    if not overwritten:
        assert_mean(wanted, found)
    if logscale:
        assert np.array_equal(np.sign(wanted), np.sign(found))
        wanted, found = np.abs(wanted.astype(float)), np.abs(found.astype(float))
        assert (np.abs(np.log(found) - np.log(wanted)) <= bound).all()
        assert (np.abs(found - wanted) / wanted <= math.expm1(min(bound, 700))).all() or bound > 700
    elif original.dtype.kind not in "iu":
        assert (np.abs(wanted.astype(float) - found.astype(float)) <= bound).all()
    else:
        assert (np.abs(wanted.astype(object) - found.astype(object)) <= (bound or 0)).all()


def assert_kept(original, decoded, kept):
    for wanted, found in ((original.real, decoded.real), (original.imag, decoded.imag)):
        for value in np.array(kept, wanted.dtype):
            assert same_bits(wanted[wanted == value], found[wanted == value])
            assert np.array_equal(wanted < value, found < value)
            assert np.array_equal(wanted > value, found > value)


def round_trip(values, **keywords):
    """Checks the promises, and returns the container's size."""
    sz3_split.compress(values, "trip.szsplit", **keywords)
    fill = keywords.get("fill_value")
    assert_promises(
        values,
        sz3_split.decompress("trip.szsplit"),
        keywords.get("error_bound") or 0,
        logscale=keywords.get("logscale", False),
        fills=() if fill is None else fill,
    )
    return os.path.getsize("trip.szsplit")


def read(path):
    return Path(path).read_bytes()


def contents(path):
    """The bytes of a file, or of each file below a folder."""
    if not os.path.isdir(path):
        return read(path)
    files = filter(Path.is_file, Path(path).rglob("*"))
    return {str(file.relative_to(path)): read(file) for file in files}


def flip(path, offset, bit=0):
    data = bytearray(read(path))
    data[offset] ^= 1 << bit
    Path(path).write_bytes(data)


def listing():
    return sorted(os.listdir())


def refusal(*arguments, **keywords):
    """Runs a command that must fail with one message, and returns that."""
    done = harness.run(*arguments, **keywords)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    lines = done.stderr.splitlines()
    # A launcher adds lines of its own.
    (message,) = (
        [line for line in lines if line.startswith("sz3_split")] if keywords.get("ranks") else lines
    )
    assert message.startswith("sz3_split: error: ")
    assert "unexpected" not in message
    return message


def interrupted(function, *arguments, after, **keywords):
    """Stops a job once so many tiles are done, and returns the name of its partial file."""

    def progress(activity, done, total):
        if activity.endswith("compressing") and done >= after:
            raise KeyboardInterrupt

    # Queued writes are dropped at a stop, so what is left would depend on the disk's speed.
    def at_once(helper, chore, submit=Helper.submit):
        then = chore()
        submit(helper, lambda: then)

    with mock.patch.object(Helper, "submit", at_once), pytest.raises(KeyboardInterrupt) as caught:
        function(*arguments, progress=progress, **keywords)
    assert "resume=True" in caught.value.__notes__[0]
    (partial,) = glob.glob("*.partial")
    return partial

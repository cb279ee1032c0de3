"""A plain decoder of containers, written from docs/format.md and not from the product."""

import io
import itertools
import json
import math
import struct
from typing import NamedTuple

import ml_dtypes
import numpy as np
import zfpy
import zstandard
from xxhash import xxh3_64_intdigest as xxh3

from reference import exact, spline, spline_1, spline_differences, spline_raster
from reference import rans as reference_rans

TYPES = ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
TYPES += ["f2", ml_dtypes.bfloat16, "c8", "c16"]


def unpack(file, layout):
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def number(file):
    (byte,) = file.read(1)
    return byte if byte < 128 else byte - 128 + 128 * number(file)


def rans(stream, count, dtype):
    dtype = np.dtype(dtype)
    return np.frombuffer(
        reference_rans.decode(stream, count, dtype.itemsize, dtype.kind not in "iu"), dtype
    )


def bitmap(file, shape):
    axes, count = number(file), math.prod(shape)
    if axes == 16:
        return np.isin(np.arange(count), np.frombuffer(file.read(number(file)), "<u4")).reshape(
            shape
        )
    if axes == 17:
        return spline_raster.bitmap(file.read(number(file)), shape)
    packed = rans(file.read(number(file)), (count + 7) // 8, "u1")
    bits = np.unpackbits(packed, count=count, bitorder="little").reshape(shape)
    for axis in range(len(shape)):
        if axes >> axis & 1:
            bits = np.cumsum(bits, axis) % 2
    return bits.astype(bool)


def exact_values(file, shape, dtype):
    places = bitmap(file, shape)
    return places, rans(file.read(number(file)), int(places.sum()), dtype)


def marker(file, shape, dtype):
    value = np.frombuffer(file.read(dtype.itemsize), dtype)
    return bitmap(file, shape), value


class Body(NamedTuple):
    stream: bytes
    holes: np.ndarray
    pattern: tuple | None
    grid: tuple | None
    differences: spline_differences.Form | None


def section(file):
    return file.read(number(file))


def body_of(file, flags, holes):
    pattern = (number(file), section(file)) if flags & 16384 else None
    grid = unpack(file, "dd") if flags & (2048 | 8192) else None
    differences = None
    if flags & 2048:
        numbers = [number(file) for _ in range(4)]
        differences = spline_differences.Form(*numbers, *(section(file) for _ in range(3)))
    length = number(file) if flags & 64 else None
    stream = file.read() if length is None else rans(file.read(), length, "u1").tobytes()
    return Body(stream, holes, pattern, grid, differences)


def numbering_of(file, dtype):
    def value():
        return int.from_bytes(file.read(dtype.itemsize), "little")

    way, span = number(file), number(file)
    if way == exact.INTEGERS:
        return exact.Numbering(way, span, value(), number(file), value(), rest=section(file))
    if way == exact.FLOATS:
        first, dropped, zeros, floor = value(), number(file), number(file), number(file)
        return exact.Numbering(way, span, first, dropped, 1, zeros, floor, rest=section(file))
    side = section(file)
    return exact.Numbering(way, span, side=side, rest=section(file) if way == exact.GRIDS else b"")


def numbered(numbering, body, shape, dtype):
    whole = np.dtype("i4" if numbering.span <= 2**21 else "i8")
    numbers = codec((2, 2), body, shape, whole, (0, numbering.span)).clip(0, numbering.span)
    if numbering.way == exact.TABLE:
        return tile(numbering.side, (3, 1), (numbering.span + 1,), dtype)[0][numbers]
    if numbering.way == exact.GRIDS:
        corrections = rans(numbering.rest, numbers.size, "i1") if numbering.rest else 0
        return exact.on_grids(numbering, numbers, corrections, dtype)
    values, way = np.zeros(shape, dtype), exact.floats if numbering.way else exact.integers
    values[~body.holes] = way(numbering, numbers[~body.holes].tolist(), dtype)
    return values


@np.errstate(all="ignore")
def spline_forms(body, shape, dtype, limits):
    real = np.dtype(f"f{dtype.itemsize}").type
    low, high = (real(limit) + 0 for limit in limits)
    if body.pattern:
        (axis, stream), (lengths, swapped) = body.pattern, spline.arrange(shape)
        own = [1 if a == axis else length for a, length in enumerate(lengths)]
        pattern = np.broadcast_to(spline.decode(stream, own, dtype, limits), lengths)
        reach = min(high - low, np.finfo(real).max)
        rest = spline_forms(body._replace(pattern=None), shape, dtype, (-reach, reach))
        values = rest + pattern.swapaxes(3, swapped).reshape(shape)
    elif body.grid:
        indices = (
            spline_differences.indices_of(body.differences, body.stream, shape)
            if body.differences
            else spline_raster.indices_of(body.stream, body.holes, is_bitmap=False)
        )
        values = real(body.grid[1]) + indices.astype(real) * real(body.grid[0])
    else:
        return spline.decode(body.stream, shape, dtype, limits)
    values = np.where(values > low, values, low)
    return np.where(values < high, values, high).astype(dtype)


@np.errstate(all="ignore")
def scaled(planes, compressor, body, shape, dtype, limits):
    axes, reach, table = planes
    work = codec(
        compressor, body, shape, np.dtype("f8" if reach > 2**17 else "f4"), (-reach, reach)
    )
    each = [1 if axes >> (len(shape) - 1 - a) & 1 else n for a, n in enumerate(shape)]
    entries = np.frombuffer(table, "<f8,<u4,<u4").reshape(each)
    step = (entries["f1"].astype("u8") << np.uint64(32)).view("f8")
    values = (entries["f0"] + work.clip(-reach, reach).astype("f8") * step).clip(
        *np.array(limits, "f8")
    )
    if dtype.kind in "iu":
        return np.rint(values).astype(dtype)
    return values.astype("f4" if dtype.itemsize == 2 else dtype).astype(dtype)


def exponential(w, dtype):
    x = np.clip(w.astype("f8"), -750, 750)
    k = np.rint(x * float.fromhex("0x1.71547652b82fep0"))
    r = x - k * float.fromhex("0x1.62e42fee00000p-1") - k * float.fromhex("0x1.a39ef35793c76p-33")
    p = 1 / math.factorial(13)
    for n in range(12, -1, -1):
        p = p * r + 1 / math.factorial(n)
    h = np.rint(k / 2)
    return nearest(p * 2**h * 2 ** (k - h), dtype, positive=True)


def short_exponential(w, dtype):
    per_ln_2, high, low = (
        np.float32(float.fromhex(text))
        for text in ("0x1.715476p0", "0x1.62e4p-1", "0x1.7f7d1cp-20")
    )
    x = np.clip(w, -80, 80)
    k = np.rint(x * per_ln_2)
    r = x - k * high - k * low
    p = np.float32(1 / math.factorial(6))
    for n in range(5, -1, -1):
        p = p * r + np.float32(1 / math.factorial(n))
    return nearest(np.ldexp(p.astype("f8"), k.astype("i4")), dtype, positive=True)


def nearest(numbers, dtype, positive=False):
    if dtype.kind not in "iu":
        limits = ml_dtypes.finfo(dtype)
        numbers = np.clip(
            numbers, float(limits.smallest_subnormal if positive else limits.min), float(limits.max)
        )
        return numbers.astype("f8" if dtype == "f8" else "f4").astype(dtype)
    greatest = np.iinfo(dtype).max
    greatest = float(greatest) if greatest < 2**53 else math.nextafter(greatest, 0)
    return np.clip(np.rint(numbers), 1 if positive else np.iinfo(dtype).min, greatest).astype(dtype)


def codec(codec_and_version, body, shape, dtype, limits=None):
    compressor, version = codec_and_version
    if compressor == 0:
        from pysz import sz  # The newest Python lacks it.

        return sz.decompress(np.frombuffer(bytearray(body.stream), "u1"), dtype, shape)[0]
    if (compressor, version) == (2, 1):
        return spline_1.decode(body.stream, shape, dtype)
    if compressor == 2:
        largest = float(np.finfo(f"f{dtype.itemsize}").max)
        limits = np.clip(
            np.array([-np.inf, np.inf] if limits is None else limits, "f8"), -largest, largest
        )
        return spline_forms(body, shape, dtype, limits)
    (tolerance,) = struct.unpack_from("<d", body.stream)
    kind = zfpy.dtype_to_ztype(np.dtype(f"f{dtype.itemsize}"))
    axes = [length for length in shape if length > 1] or [1]
    values = zfpy._decompress(body.stream[8:] + bytes(8), kind, axes, tolerance=tolerance or -1)
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype).reshape(shape)


def tile(payload, compressor, shape, dtype):
    file = io.BytesIO(payload)
    if dtype.kind == "c":
        values = np.empty(shape, dtype)
        values.real, flags = tile(file.read(number(file)), compressor, shape, values.real.dtype)
        values.imag, _ = tile(file.read(), compressor, shape, values.real.dtype)
        return values, flags
    flags = number(file)
    if compressor == (4, 1):
        return np.frombuffer(zstandard.decompress(file.read()), dtype), flags
    kind = flags & 7
    if kind == 1:
        least, greatest = np.frombuffer(file.read(2 * dtype.itemsize), dtype).tolist()
    offset = unpack(file, "d")[0] if kind in (6, 7) else None
    if kind == 7:
        step, span = unpack(file, "d")[0], number(file)
    limits = np.frombuffer(file.read(2 * dtype.itemsize), dtype) if flags & 128 else None
    shift = unpack(file, "d")[0] if flags & 1024 else None
    markers = [marker(file, shape, dtype) for _ in range(number(file) if flags & 512 else 0)]
    mask = exact_values(file, shape, dtype) if flags & 8 else None
    signs = bitmap(file, shape) if flags & 16 else np.zeros(shape, bool)
    patches = exact_values(file, shape, dtype) if flags & 32 else None
    numbering = numbering_of(file, dtype) if flags & 32768 else None
    planes = (number(file), number(file), section(file)) if flags & 65536 else None
    holes = np.any([np.zeros(shape, bool), *(one[0] for one in (*markers, mask) if one)], axis=0)
    body = body_of(file, flags, holes)

    def shifted(w):
        if shift is None:
            return w
        return w + np.where(signs, -shift, shift).astype(w.dtype)

    if planes:
        values = scaled(planes, compressor, body, shape, dtype, limits)
    elif kind == 0:
        ends = (
            [ml_dtypes.finfo(dtype).min, ml_dtypes.finfo(dtype).max] if limits is None else limits
        )
        real = np.dtype("f8" if dtype == "f8" else "f4")
        values = shifted(codec(compressor, body, shape, real, ends)).astype(dtype)
    elif kind == 1:
        dropped = ((greatest - least) // 2**49).bit_length()
        span = (greatest - least) >> dropped
        w = codec(compressor, body, shape, np.dtype("i4" if span <= 2**21 else "i8"), (0, span))
        if shift is not None:
            turns = np.arange(w.size, dtype="u4").reshape(w.shape) * np.uint32(0x9E3779B9)
            w = w + math.floor(shift) + (turns < min(math.floor(shift % 1 * 2**32), 2**32 - 1))
        whole = np.clip(w, 0, span).astype(object)
        values = (least + (whole << dropped)).astype(dtype)
    elif kind in (2, 3):
        w = shifted(codec(compressor, body, shape, np.dtype(TYPES[kind - 2])))
        values = (short_exponential if flags & 4096 else exponential)(w, dtype)
        values[signs] = -values[signs]
    elif kind == 6:
        ends = None if limits is None else limits - offset
        values = shifted(codec(compressor, body, shape, np.dtype("f4"), ends)).astype("f8") + offset
    elif kind == 7:
        w = codec(compressor, body, shape, np.dtype("i4" if span <= 2**21 else "i8"), (0, span))
        places = (np.clip(w, 0, span) + offset) * step
        places = places if shift is None else places + shift
        values = exponential(places, dtype) if flags & 256 else nearest(places, dtype)
        values[signs] = -values[signs]
    elif kind == 4:
        values = np.full(shape, np.frombuffer(body.stream, dtype))
    elif numbering:
        values = numbered(numbering, body, shape, dtype)
    else:
        values = rans(body.stream, math.prod(shape), dtype).reshape(shape).copy()
    if limits is not None:
        values = np.where(values > limits[0], values, limits[0])
        values = np.where(values < limits[1], values, limits[1])
    for places, stored in filter(None, (*markers, mask, patches)):
        values[places] = stored
    return values, flags


def folded(shape):
    """The shape in which a tile is coded."""
    if len(shape) > 4:
        shape = [length for length in shape if length != 1]
    return (math.prod(shape[:-3]), *shape[-3:]) if len(shape) > 4 else tuple(shape) or (1,)


def description(file, end):
    """A volume's, up to the position `end`."""
    type_code, compressor, stream_version, axes, flags, _ = unpack(file, "BBBBHd")
    assert stream_version == 1 or (compressor, stream_version) == (2, 2)
    shape, tile_shape, fields = unpack(file, f"{axes}Q"), unpack(file, f"{axes}Q"), {}
    while file.tell() < end:
        tag, size = unpack(file, "HQ")
        assert tag % 2 == 0 or tag in (1, 3, 5, 7, 11, 13)
        fields[tag] = file.read(size)
    return TYPES[type_code], (compressor, stream_version), flags, shape, tile_shape, fields


def decode_all(data):
    """Returns each volume with its flags and fields, and each payload's kind and flags."""
    file = io.BytesIO(data)
    magic, length, version = unpack(file, "8sQH")
    assert magic == bytes.fromhex("89535A530D0A1A0A")
    assert version in (1, 2, 3)
    described = [description(file, length - 8)]
    others = io.BytesIO(described[0][-1].get(13, b""))
    while others.tell() < len(others.getvalue()):
        (size,) = unpack(others, "Q")
        described.append(description(others, others.tell() + size))
    (seed,) = unpack(file, "Q")
    assert seed == xxh3(data[: length - 8], 0)

    decoded, offsets, marks, seen = [], [], [], []
    for stored_type, compressor, flags, shape, tile_shape, fields in described:
        coded_type = stored_type.translate(str.maketrans("iu", "ui")) if flags & 16 else stored_type
        volume = np.empty(shape, coded_type)
        for corner in itertools.product(*map(range, [0] * len(shape), shape, tile_shape)):
            index = len(offsets)
            offsets.append(file.tell())
            marker, stored_index, size, check = unpack(file, "4sQQI")
            assert (marker, stored_index) == (bytes.fromhex("8954494C"), index)
            assert check == xxh3(data[offsets[-1] : offsets[-1] + 20], seed) % 2**32
            payload = file.read(size)
            checksum = xxh3(payload, (seed + index) % 2**64)
            assert unpack(file, "IQ") == (size % 2**32, checksum)
            marks.append(checksum % 2**32)
            place = volume[*(slice(a, a + n) for a, n in zip(corner, tile_shape, strict=True)), ...]
            values, its_flags = tile(payload, compressor, folded(place.shape), volume.dtype)
            place[...] = values.reshape(place.shape)
            seen.append(its_flags)
        decoded.append((volume.view(stored_type), flags, fields))

    index = struct.pack(f"<{len(offsets)}Q{len(marks)}I", *offsets, *marks)
    assert file.read() == index + struct.pack("<Q", xxh3(index, seed)) + data[:length]
    return decoded, seen


def decode(data):
    """Returns the user's first array, and each payload's kind and flags."""
    ((volume, flags, _), *_), seen = decode_all(data)
    return volume.T if flags & 8 else volume, seen


def volumes(data):
    """By name."""
    return {json.loads(fields[4])["path"]: volume for volume, _, fields in decode_all(data)[0]}


def restore(data):
    """The bytes of a whole file, with zeros for any volume that has no place."""
    decoded, _ = decode_all(data)
    whole = bytearray(sum(json.loads(decoded[0][2][11])["sizes"]))
    for volume, flags, fields in (one for one in decoded if 7 in one[2]):
        period, *numbers = struct.unpack(f"<{len(fields[7]) // 8}Q", fields[7])
        source = io.BytesIO((volume.byteswap() if flags & 4 else volume).tobytes())
        runs, shift = np.reshape(numbers, (2, -1)).T.tolist(), 0
        while source.tell() < volume.nbytes:
            for offset, size in runs:
                whole[shift + offset : shift + offset + size] = source.read(size)
            shift += period
            runs = runs[[size for _, size in runs].index(0) + 1 :] if [0, 0] in runs else runs
    return bytes(whole)


def files_of_store(data):
    """By name. The chunks of the container's arrays are zeros."""
    whole = io.BytesIO(restore(data))
    listed = json.loads(whole.read(unpack(whole, "Q")[0]))
    files = {name: whole.read(size) for name, size in listed.items()}
    assert not whole.read()
    return files

"""Decodes one old stream. This can crash on a damaged one, so only `isolation` calls it."""

import io
import math
import struct

import h5py
import hdf5plugin
import numpy as np
import zstandard

from sz3_split.arrays import Array, DType, Shape, as_bytes, bits_of
from sz3_split.codecs.zfp import decode_bits
from sz3_split.errors import DamageError
from sz3_split.legacy import sz3_config

_NUMBER = struct.Struct("<Q")
_QUANTISER = struct.Struct("<BdiQ")
_TREE = struct.Struct(">4xii")
# The filter passes a shorter chunk through as it is.
_SHORTEST_FILTERED = 20
# A block takes at least a bit. The tool dropped 64 bits, and the check below changes 128 more.
_MOST_BLOCKS_IN_DOUBT = 64 + 128 + 1


def decode_sz3(stream: bytes, shape: Shape, dtype: DType) -> Array:
    """hdf5plugin holds SZ3 3.1, so the stream is rewritten as that version's filter stores it."""
    config = sz3_config.parse(stream[: sz3_config.REACH], stream[-sz3_config.REACH :])
    assert config
    try:
        inflater = zstandard.ZstdDecompressor().decompressobj()
        body = inflater.decompress(stream[config.frame])
    except zstandard.ZstdError as error:
        raise DamageError("its zstd frame is damaged") from error
    if not inflater.eof:
        raise DamageError("it is cut short")
    if config.is_lossless:
        _check_width([len(body) / config.count], dtype)
        return np.frombuffer(body, dtype).reshape(shape)

    ends = {width: _end_of_tree(body, config, width) for width in (1, 2, 4, 8)}
    _check_width([width for width, end in ends.items() if end], dtype)
    predictors = config.predictors
    if config.has_count and config.is_lorenzo and len(config.dims) in (2, 4):
        body = body[_NUMBER.size :]
    elif config.has_count:
        body = body[: ends[dtype.itemsize]] + body[ends[dtype.itemsize] + _NUMBER.size :]
    if config.is_lorenzo and len(config.dims) == 1:
        # Version 3.1 has no 1D shortcut, and wants its general predictor's preamble.
        body = struct.pack("<QIB", config.count, config.blocks[1], 1) + body
        predictors = (1, 0, 0, 0)
    packed = config.pack_for_3_1(predictors)
    parts = (
        _NUMBER.pack(len(body)),
        zstandard.compress(body, 1),
        packed,
        struct.pack("<i", len(packed)),
    )
    return _run_filter(b"".join(parts), config.count, dtype).reshape(shape)


def _end_of_tree(body: bytes, config: sz3_config.Config, width: int) -> int:
    """Where the last Huffman tree ends, or 0 if the stream does not add up for values so wide.

    A stream ends with its quantiser, the values stored exactly, that tree, and the coded bits.
    """
    quantiser = _QUANTISER.pack(2, config.bound, 0, 0)[:9]
    position = len(body)
    while (position := body.rfind(quantiser, 0, position)) >= 0:
        try:
            tree = position + _QUANTISER.size + width * _QUANTISER.unpack_from(body, position)[3]
            nodes, _ = _TREE.unpack_from(body, tree)
            link = 1 if nodes <= 2**8 else 2 if nodes <= 2**16 else 4
            end = tree + _TREE.size + 1 + max(nodes, 0) * (2 * link + 5)
            for bits in (end + _NUMBER.size, end + 2 * _NUMBER.size):
                if _NUMBER.unpack_from(body, bits - _NUMBER.size)[0] == len(body) - bits:
                    return int(end)
        except (struct.error, OverflowError):
            continue
    return 0


def _check_width(fitting: list[int] | list[float], dtype: DType) -> None:
    if dtype.itemsize in fitting:
        return
    if fitting and fitting[0] in (1, 2, 4, 8):
        raise DamageError(f"it holds values of {fitting[0]:.0f} bytes, and not {dtype}")
    raise DamageError("its parts do not add up")


def _run_filter(chunk: bytes, count: int, dtype: DType) -> Array:
    shape = (max(count, _SHORTEST_FILTERED),)
    with h5py.File(io.BytesIO(), "w", rdcc_nbytes=0) as file:
        # The bound here is for compressing. The stream's own is the one that is used.
        dataset = file.create_dataset(
            "chunk", shape, dtype, chunks=shape, **hdf5plugin.SZ3(absolute=1)
        )
        dataset.id.write_direct_chunk((0,), chunk)
        dataset.id.close()
        try:
            values: Array = file["chunk"][:count]
        except OSError as error:
            raise DamageError("SZ3 refuses it") from error
    return values


def decode_zfp(stream: bytes, shape: Shape, dtype: DType) -> Array:
    (tolerance,) = struct.unpack_from(">d", stream)
    bits = stream[8:]
    if not 2.0**-200 < tolerance < 2.0**200:
        raise DamageError("it does not start with a ZFP tolerance")
    if dtype.itemsize < 4 or dtype.kind == "u":
        raise DamageError(f"ZFP cannot hold {dtype}")

    def decode(data: bytes, axes: Shape) -> Array:
        return decode_bits(as_bytes(data), axes, dtype, tolerance)

    # Nothing records the shape. With the right one, the blocks end where the bits do.
    for axes in dict.fromkeys([shape, shape[1:] if shape[0] == 1 else shape]):
        values = decode(bits, axes)
        with_other_end = decode(bits[:-16] + bytes(255 - byte for byte in bits[-16:]), axes)
        changed = np.argwhere(bits_of(with_other_end) != bits_of(values))
        grid = [-(-length // 4) for length in axes]
        if changed.size:
            first = int(np.ravel_multi_index(tuple((changed // 4).T), grid).min())
            if math.prod(grid) - first <= _MOST_BLOCKS_IN_DOUBT:
                return values.reshape(shape)
    raise DamageError("its length does not fit that many values")

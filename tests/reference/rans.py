"""A plain decoder written from docs/rans-stream.md. It asserts that the stream is sound."""

import numpy as np

LANES = 32
LOWEST = 2**15


class Table:
    def __init__(self, weights, bits):
        self.slots = 2**bits
        spare = self.slots - sum(weight > 0 for weight in weights)
        claims = [max(weight * self.slots - sum(weights), 0) for weight in weights]
        due = np.cumsum(claims) * spare // sum(claims)
        self.frequency = (np.array(weights) > 0) + np.diff(due, prepend=0)
        self.start = np.cumsum(self.frequency) - self.frequency
        self.owner = np.repeat(np.arange(len(weights)), self.frequency)


class Run:
    """Each method acts on the given lanes, which are in order."""

    def __init__(self, data):
        self.states = np.frombuffer(data[: 4 * LANES], "<u4").astype(np.int64)
        self.words = np.frombuffer(data[4 * LANES :], "<u2").astype(np.int64)

    def take_words(self, count):
        assert count <= self.words.size
        taken, self.words = self.words[:count], self.words[count:]
        return taken

    def renew(self, lanes, states):
        low = states < LOWEST
        states[low] = states[low] * 2**16 + self.take_words(low.sum())
        self.states[lanes] = states

    def take_symbols(self, lanes, table):
        quotient, slot = np.divmod(self.states[lanes], table.slots)
        symbol = table.owner[slot]
        self.renew(lanes, table.frequency[symbol] * quotient + slot - table.start[symbol])
        return symbol

    def assert_ended(self):
        assert (self.states == LOWEST).all()
        assert self.words.size == 0


def read_table(data):
    bits, last = data[:2]
    assert 9 <= bits <= 12
    assert len(data) == (last + 4) // 2 * 2
    weights = [b if b < 16 else (16 + b % 16) << (b // 16 - 1) for b in data[2 : last + 3]]
    return Table(weights, bits)


def decode_segment(data, size, table):
    if len(data) == size + size % 2:
        return data[:size]
    if len(data) == 2:
        return data[:1] * size
    run, out = Run(data), np.empty(size, np.uint8)
    for step in range(-(-size // 128) * 4):
        places = 128 * (step // 4) + 4 * np.arange(LANES) + step % 4
        lanes = np.flatnonzero(places < size)
        out[places[lanes]] = run.take_symbols(lanes, table)
    run.assert_ended()
    return out.tobytes()


def decode_chunk(data, size, each):
    sizes = [min(each, size - first) for first in range(0, size, each)]
    stored = 2 * np.frombuffer(data, "<u2", len(sizes)).astype(int)
    ends = 2 * len(sizes) + np.cumsum(stored)
    table = read_table(data[ends[-1] :]) if ends[-1] < len(data) else None
    return b"".join(
        decode_segment(data[end - length : end], segment, table)
        for end, length, segment in zip(ends, stored, sizes, strict=True)
    )


def decode(stream: bytes, count, width, floats, segment=2**16) -> bytes:
    block = 16 * segment
    chunks = [(plane, first) for plane in range(width) for first in range(0, count, block)]
    stored = np.frombuffer(stream, "<u4", len(chunks)).tolist()
    planes = np.empty((count, width), np.uint8)
    position = 4 * len(chunks)
    for (plane, first), length in zip(chunks, stored, strict=True):
        chunk = decode_chunk(
            stream[position : position + length], min(block, count - first), segment
        )
        planes[first : first + block, plane] = np.frombuffer(chunk, np.uint8)
        position += length
    assert position == len(stream)
    words = planes.reshape(-1).view(f"<u{width}")
    return (words >> 1 | words << 8 * width - 1 if floats else words).tobytes()

"""Time the GPU rANS coder beside nvCOMP's ANS, on data that is already on the card.

It needs CuPy, and: pip install ml_dtypes nvidia-libnvcomp-cu13==6.0.0.12
Times are between device events, after a warm-up, and each is the median of several batches of
calls. Our time includes packing; nvCOMP leaves its 256 KiB chunks where they are.
"""

import argparse
import ctypes
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import ml_dtypes
import numpy as np
from nvidia.libnvcomp import load_library

from sz3_split import rans

ENTROPIES = [0.1, 1, 3, 5.5]
CALLS, BATCHES = 10, 7


class NvcompOptions(ctypes.Structure):
    """For both directions. Zeros ask for the defaults."""

    _fields_ = (("method", ctypes.c_int), ("data_type", ctypes.c_int), ("rest", ctypes.c_char * 56))


class Nvcomp:
    """The batched ANS functions, with their memory allocated once."""

    CHUNK = 256 << 10
    BYTES, HALF_FLOATS = 0, 10

    def __init__(self, values: Any) -> None:
        self._library = load_library()
        self._options = NvcompOptions(0, self.BYTES if values.itemsize == 1 else self.HALF_FLOATS)
        self._count = count = values.nbytes // self.CHUNK
        room, encoding, decoding = (ctypes.c_size_t() for _ in range(3))
        self._call("CompressGetMaxOutputChunkSize", self.CHUNK, self._options, ctypes.byref(room))
        for direction, size in ("Compress", encoding), ("Decompress", decoding):
            arguments = count, self.CHUNK, self._options, ctypes.byref(size), values.nbytes, 0
            self._call(f"{direction}GetTempSize", *arguments)
        stride = -(-room.value // 256) * 256
        self.restored = cupy.empty_like(values)
        self._streams = cupy.empty(count * stride, np.uint8)
        self._scratch = cupy.empty(max(encoding.value, decoding.value), np.uint8)
        self._sources = cupy.asarray(values.data.ptr + self.CHUNK * np.arange(count))
        self._chunks = cupy.asarray(self._streams.data.ptr + stride * np.arange(count))
        self._targets = cupy.asarray(self.restored.data.ptr + self.CHUNK * np.arange(count))
        self._lengths = cupy.asarray(np.full(count, self.CHUNK))
        self.sizes, self._restored_lengths = cupy.empty((2, count), np.int64)
        self._statuses = cupy.empty(count, np.int32)

    def encode(self) -> None:
        source = self._sources, self._lengths, self.CHUNK, self._count
        target = self._chunks, self.sizes, self._options, self._statuses
        self._call("CompressAsync", *source, self._scratch, self._scratch.size, *target, 0)

    def decode(self) -> None:
        source = self._chunks, self.sizes, self._lengths, self._restored_lengths, self._count
        target = self._targets, self._options, self._statuses
        self._call("DecompressAsync", *source, self._scratch, self._scratch.size, *target, 0)

    def _call(self, name: str, *arguments: Any) -> None:
        plain = [one.data.ptr if isinstance(one, cupy.ndarray) else one for one in arguments]
        wide = [ctypes.c_size_t(one) if isinstance(one, int) else one for one in plain]
        if status := self._library[f"nvcompBatchedANS{name}"](*wide):
            raise SystemExit(f"nvCOMP's {name} failed with status {status}")


def entropy(counts: Any) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum())


def geometric_shares(bits: float) -> Any:
    """The geometric distribution over 256 bytes that has this entropy."""
    low, high = 0.0, 1.0
    for _ in range(50):
        decay = (low + high) / 2
        shares = decay ** np.arange(256)
        low, high = (decay, high) if entropy(shares) < bits else (low, decay)
    return shares / shares.sum()


def workloads(size: int) -> Iterator[tuple[str, Any]]:
    rng = cupy.random.default_rng(0)
    for bits in ENTROPIES:
        limits = cupy.asarray(np.cumsum(geometric_shares(bits))[:-1])
        name = f"{bits} {'bit' if bits == 1 else 'bits'} a byte"
        yield name, cupy.searchsorted(limits, rng.random(size)).astype(np.uint8)
    top_halves = (rng.standard_normal(size // 2, dtype=np.float32).view(np.uint32) + 0x8000) >> 16
    yield "Gaussian bfloat16", top_halves.astype(np.uint16).view(ml_dtypes.bfloat16)


def seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(BATCHES):
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        call()
        start.record()
        for _ in range(CALLS):
            call()
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 1000 / CALLS)
    return float(statistics.median(times))


def measure(name: str, values: Any) -> str:
    outs, restored = [cupy.empty(rans.max_size(values), np.uint8)], cupy.empty_like(values)
    scratch = cupy.empty(rans.scratch_size([values]), np.uint8)
    streams = [outs[0][: int(rans.encode_into([values], outs, scratch=scratch)[0])]]
    peer = Nvcomp(values)
    calls = [
        lambda: rans.encode_into([values], outs, scratch=scratch),
        lambda: rans.decode_into(streams, [restored], scratch=scratch),
        peer.encode,
        peer.decode,
        lambda: rans.encode([values]),
        lambda: rans.decode(streams),
    ]
    speeds = [values.nbytes / seconds(call) / 1e9 for call in calls]
    encode, decode, peer_encode, peer_decode, waiting_encode, waiting_decode = speeds

    integers = values.view(f"u{values.itemsize}")
    for result in restored, peer.restored:
        if not (result.view(integers.dtype) == integers).all():
            raise SystemExit(f"{name} did not come back unchanged")
    ideal = entropy(cupy.bincount(integers.astype(np.int32)).get()) * values.size / 8
    size, allowed = streams[0].size, 1.01 * ideal + 0.003 * values.nbytes
    cells = [
        name,
        f"{encode:.0f} / {decode:.0f}",
        f"{peer_encode:.0f} / {peer_decode:.0f}",
        f"{encode / peer_encode:.2f} / {decode / peer_decode:.2f}",
        f"{waiting_encode:.0f} / {waiting_decode:.0f}",
        " / ".join(f"{values.nbytes / one:.4g}" for one in (size, int(peer.sizes.sum()), ideal)),
        f"{size / allowed:.3f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mib", type=int, nargs="*", default=[512], help="sizes (default: 512)")
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    for mib in parser.parse_args().mib:
        print(f"\n{card}, {mib} MiB. Speeds are encode / decode, in GB/s of values.")
        print("The allowed size is 1.01 times the order-0 entropy, plus 0.3% of the input.\n")
        print(
            "| Input | Ours, `_into` | nvCOMP | Ours over nvCOMP | Ours, waiting "
            "| Ratio: ours / nvCOMP / ideal | Size over allowed |"
        )
        print("|---" * 7 + "|")
        for name, values in workloads(mib << 20):
            print(measure(name, values), flush=True)


if __name__ == "__main__":
    main()

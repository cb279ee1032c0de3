"""The codecs that the benchmarks compare, each on the same layers of a volume, in memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import zfpy
from pysz import sz, szConfig

import sz3_split

from support import bare_spline as bare
from support import harness

RELATIVE_BOUNDS = (1e-2, 1e-3, 1e-4)


class Contender(NamedTuple):
    """`decode` takes what `encode` gives, and returns the layers again."""

    encode: Callable[[], Any]
    decode: Callable[[Any], list]
    size: Callable[[Any], int] = lambda streams: sum(map(len, streams))


def layers_of(volume, depth=32):
    return [volume[first : first + depth] for first in range(0, len(volume), depth)]


def all_sets():
    """The set, the name and the layers of each array. Those of the wide set are taken whole."""
    for name, folder in (("real", ""), ("simulated", "simulated")):
        for entry, volume in harness.real_volumes(folder):
            if entry["fill_value"] is None:
                yield name, entry["file"].rsplit("_", 1)[0], layers_of(volume)
    for name, values in harness.wide_arrays():
        yield "wide", name, [values]


def range_of(volume):
    return float(np.nanmax(volume)) - float(np.nanmin(volume))


def psnr_of(layers, decoded):
    volume = np.concatenate(layers)
    errors = np.subtract(volume, np.concatenate(decoded), dtype=float)
    return 10 * np.log10(range_of(volume) ** 2 / np.mean(errors**2))


def for_peer(layers, integers_as, axes=4):
    """Layers of a type and so many axes as a peer takes. It knows no NaN, and gets their least."""
    layers = [layer if layer.dtype.kind == "f" else layer.astype(integers_as) for layer in layers]
    layers = [np.nan_to_num(layer, nan=np.nanmin(layer)) for layer in layers]
    return [one.reshape(-1, *one.shape[1 - axes :]) if one.ndim > axes else one for one in layers]


def spline(layers, bound, **keywords):
    return Contender(
        lambda: [sz3_split.encode(layer, error_bound=bound, **keywords) for layer in layers],
        lambda frames: [sz3_split.decode(frame) for frame in frames],
    )


def bare_spline(layers, bound):
    """Without the stages around it, and so only for floats."""
    limits = [(float(layer.min()), float(layer.max())) for layer in layers]
    fields = list(map(bare.Field, layers, [False] * len(layers), limits))

    def decode(streams):
        outs = [field._replace(values=np.empty_like(field.values)) for field in fields]
        bare.decode(list(zip(outs, streams, strict=True)))
        return [out.values for out in outs]

    return Contender(lambda: bare.encode([bare.Task(field, bound) for field in fields]), decode)


def sz3(layers, bound):
    layers, config = for_peer(layers, np.int32), szConfig()
    config.errorBoundMode, config.absErrorBound = 0, bound
    return Contender(
        lambda: [sz.compress(layer, config)[0] for layer in layers],
        lambda streams: [
            sz.decompress(stream, layer.dtype, layer.shape)[0]
            for stream, layer in zip(streams, layers, strict=True)
        ],
    )


def zfp(layers, bound):
    layers = for_peer(layers, np.float32)
    return Contender(
        lambda: [zfpy.compress_numpy(layer, tolerance=bound) for layer in layers],
        lambda streams: [zfpy.decompress_numpy(stream) for stream in streams],
    )


def sperr(layers, bound=None, psnr=None):
    """A PSNR is that of the whole volume. SPERR takes each layer's over that layer's own range."""
    import h5py
    import hdf5plugin

    layers = for_peer(layers, np.float32, axes=3)
    # Without a chunk cache, every write and read goes through the filter.
    file = h5py.File(f"{id(layers)}", "w", driver="core", backing_store=False, rdcc_nbytes=0)
    whole = range_of(np.concatenate(layers))

    def dataset_for(index, layer):
        own = psnr and psnr + 20 * np.log10(range_of(layer) / whole)
        mode = {"peak_signal_to_noise_ratio": own} if psnr else {"absolute": bound}
        options = hdf5plugin.Sperr(**mode, swap=True)
        return file.create_dataset(
            f"{index}", layer.shape, layer.dtype, chunks=layer.shape, **options
        )

    datasets = [dataset_for(*each) for each in enumerate(layers)]

    def encode():
        for dataset, layer in zip(datasets, layers, strict=True):
            dataset[...] = layer
        return file

    return Contender(
        encode,
        lambda _: [dataset[...] for dataset in datasets],
        lambda _: sum(dataset.id.get_storage_size() for dataset in datasets),
    )

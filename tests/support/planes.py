"""Arrays that take the mode `detail` through each of its ways, and its figures in plain NumPy."""

import numpy as np

from support import smooth
from support.differences import with_land

_RANDOM = np.random.default_rng(5)
_WAVES = smooth((6, 40, 70), "f8") + _RANDOM.normal(0, 0.3, (6, 40, 70))
HUMIDITY = (_WAVES + 200) * np.logspace(-9, -4, 6)[:, None, None]


def _with_plane(values, plane):
    values = values.astype("f4")
    values[2] = plane
    return values


def _stars():
    values = _RANDOM.normal(100, 1, (90, 300))
    values.flat[::997] += _RANDOM.uniform(1e4, 1e5, values.flat[::997].size)
    return values.astype("f4")


# Each has its keywords.
PLANES = {
    "five decades": (HUMIDITY.astype("f4"), {}),
    "float64": (HUMIDITY, {}),
    "float16": ((_WAVES * np.logspace(-2, 1, 6)[:, None, None]).astype("f2"), {}),
    "integers": ((_WAVES * np.logspace(-1, 2, 6)[:, None, None]).astype("i2"), {}),
    "complex": ((HUMIDITY * 1e7 + 1j * _WAVES).astype("c8"), {}),
    "noise around 0": (_RANDOM.normal(0, 1, (12, 16, 20)).astype("f4"), {}),
    "drizzle": ((_RANDOM.exponential(1, (4, 40, 70)) ** 6).astype("f4"), {}),
    "showers": (np.maximum(_WAVES - 70, 0).astype("f4"), {}),
    "stars": (_stars(), {}),
    "land": (with_land(HUMIDITY.astype("f4")), {}),
    "a fill value": (np.nan_to_num(with_land(_WAVES.astype("f4")), nan=-5), {"fill_value": -5}),
    "a kept value": (_WAVES.astype("f4") - 50, {"keep_value": 0}),
    "a constant plane": (_with_plane(_WAVES, 7.25), {}),
    "a plane of stripes": (_with_plane(_WAVES, _WAVES[0, 0]), {}),
    "a missing plane": (_with_plane(_WAVES, np.nan), {}),
    "a far ramp": (np.arange(5000.0) * 1e3 + _RANDOM.normal(0, 1, 5000), {"effort": "fast"}),
    "a steep plane": (_WAVES[0] + 1e6 * np.arange(40)[:, None], {}),
    "a mesh": (HUMIDITY.reshape(6, -1).astype("f4"), {"effort": "high"}),
    "components": (np.moveaxis(HUMIDITY[::2], 0, -1).astype("f4", order="C"), {}),
    "five axes": (HUMIDITY.reshape(2, 1, 3, 40, 70).astype("f4"), {}),
}


@np.errstate(all="ignore")
def detail_of(plane):
    """NaN stands for what is missing."""
    slopes = [np.abs(np.diff(plane, axis=axis)) for axis in range(plane.ndim)]
    slopes = [own[np.isfinite(own)] for own in slopes]
    if not (slopes := [own for own in slopes if own.size]):
        return 0
    own = min(slopes, key=lambda one: np.mean(one**2))
    return min(np.sqrt(np.mean(own**2)), 8 * np.median(own[own > 0])) if own.any() else 0


@np.errstate(all="ignore")
def errors_of(plane, decoded):
    """Those of the spread, of gradients and of the mean."""

    def share(errors, sizes):
        return np.nansum(errors) and np.nansum(errors) / np.nansum(sizes)

    error = decoded - plane
    spread = share(error**2, (plane - np.nansum(plane) / np.isfinite(plane).sum()) ** 2)
    slopes = (
        share(np.diff(error, axis=a) ** 2, np.diff(plane, axis=a) ** 2) for a in range(plane.ndim)
    )
    return np.sqrt(spread), np.sqrt(max(slopes)), share(abs(np.nansum(error)), np.abs(plane))

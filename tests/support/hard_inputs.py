"""Small inputs that break other compressors, as (values, bound, other settings)."""

import numpy as np

F = np.random.default_rng(0).random((16, 16, 16), "f4")
I = (F * 1000).astype("i4")  # noqa: E741


def with_value(values, value, where=np.s_[5, 5, 5]):
    changed = values.copy()
    changed[where] = value
    return changed


SIGNALLING_NAN = np.uint32(0xFFA00001).view(np.float32)
LARGEST = np.finfo(np.float32).max
HARD_INPUTS = {
    "undeclared fill values": (np.where(F < 0.2, -LARGEST, np.where(F > 0.7, 1e20, F)), 1e-3, {}),
    "nan": (with_value(F, np.nan), 1e-3, {}),
    "signalling nan": (with_value(F, SIGNALLING_NAN), 1e-3, {}),
    "two kinds of nan": (with_value(with_value(F, np.nan), SIGNALLING_NAN, (0, 0, 0)), 1e-3, {}),
    "inf": (with_value(with_value(F, np.inf), -np.inf, (0, 0, 0)), 1e-3, {}),
    "only nan": (np.full_like(F, np.nan), 1e-3, {}),
    "spike": (with_value(F, 1e20), 1e-3, {}),
    "many decades": (np.exp(F * 20), 1e-3, {}),
    "subnormal": (F * np.float32(1e-39), 1e-42, {}),
    "subnormal doubles": (F.astype("f8") * 1e-310, 1e-313, {}),
    "largest floats": ((F * 2 - 1) * LARGEST, 1e36, {}),
    "largest doubles": ((F * 2 - 1).astype("f8") * 1.79e308, 1e306, {}),
    "largest floats with holes": (with_value(LARGEST - F * 1e32, np.nan, np.s_[:, :9]), 1e31, {}),
    "bound 0": ((F - 0.5) ** 3, 0, {}),
    "both zeros at bound 0": (np.where(F < 0.5, np.float32(0), np.float32(-0.0)), 0, {}),
    "bound below an ulp": (F + 1000, 1e-9, {}),
    "bound above everything": (F, 1e300, {}),
    "integers": (I, 1, {}),
    "integers under bound 1": (I, 0.9, {}),
    "unsigned near 0": (np.maximum(I - 500, 0).astype("u2"), 10, {}),
    "unsigned near the top": ((65535 - np.maximum(I - 500, 0)).astype("u2"), 10, {}),
    "past 2^53": (I.astype("i8") + 2**53, 2, {}),
    "all of int64": ((I.astype("i8") - 500) * 2**54 + I, 2.0**55, {}),
    "all of uint64": (I.astype("u8") * 2**54 + 12345, 3, {}),
    "signs and zeros": (with_value(F - 0.5, 0, np.s_[::3, 2]), 1e-3, {"logscale": True}),
    "negative zero": (with_value(F, -0.0), 1e-3, {"logscale": True}),
    "constant on a log scale": (np.full((9, 9, 9), 1000, "u2"), 1e-3, {"logscale": True}),
    "small integers on a log scale": ((I % 256 - 128).astype("i1"), 0.1, {"logscale": True}),
    "subnormal on a log scale": (F * np.float32(1e-42), 1e-2, {"logscale": True}),
    "fill value": (with_value(F, -9999, F < 0.3), 1e-3, {"fill_value": -9999}),
    "values beside the fill": (with_value(F - 9999.5, -9999, F < 0.3), 0.1, {"fill_value": -9999}),
    "integer fill within the range": (I // 50, 3, {"fill_value": 7}),
    "two fills": (
        with_value(with_value(F, -1, F < 0.2), 9, F > 0.9),
        1e-3,
        {"fill_value": [-1, 9]},
    ),
    "one value": (F[:1, :1, :1], 1e-3, {}),
    "depth 1": (F, 1e-3, {"depth": 1}),
    "depth above z": (F, 1e-3, {"depth": 100}),
    "direct": (F, 1e-3, {"mode": "direct"}),
}

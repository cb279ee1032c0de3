"""Reads the values of options, as people type them."""

import argparse
import contextlib
import re
from typing import Any

from sz3_split import choices

# i8 and u8 are left out: they mean 8 bits to some, and 8 bytes to NumPy.
_TYPE_NAMES = {
    **dict.fromkeys(("f32", "f4", "float", "single", "real", "real4", "real*4"), "float32"),
    **dict.fromkeys(("f64", "f8", "double", "real8", "real*8"), "float64"),
    **{f"i{bits}": f"int{bits}" for bits in (16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (16, 32, 64)},
    **{f"i{width}": f"int{8 * width}" for width in (1, 2, 4)},
    **{f"u{width}": f"uint{8 * width}" for width in (1, 2, 4)},
    **dict.fromkeys(("f16", "f2", "half"), "float16"),
    "bf16": "bfloat16",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
}
_RULE_MODES = (*choices.ERROR_MODES, "ratio")


def real(text: str) -> float:
    """Also Fortran's 1D-3, and the minus sign of typeset text."""
    try:
        return float(re.sub(r"(?<=[\d.])[dD]", "e", text.replace("\N{MINUS SIGN}", "-")))
    except ValueError:
        advice = "write it as in 0.01 or 1e-2"
        if "%" in text:
            advice = "write a fraction, as 0.01 for 1%"
        elif "," in text:
            advice = "write decimals with a point, and no comma"
        raise argparse.ArgumentTypeError(f"{text!r} is not a number; {advice}") from None


def bound(text: str) -> float | str:
    return choices.AUTO if text.strip().lower() == choices.AUTO else real(text)


def number(text: str) -> int | float:
    return int(text) if re.fullmatch(r"[-+]?\d+", text) else real(text)


def ratio(text: str) -> float:
    """Also 20x and 20:1."""
    return real(re.sub(r"([xX]|:1)$", "", text))


def size_word(text: str) -> str:
    """The shell splits 50 GB, so a word may hold only the number or the unit."""
    if not re.fullmatch(r"[-+\d.e ]*([kmgtp]i?)?b?", text, re.IGNORECASE):
        raise argparse.ArgumentTypeError(f"{text!r} is no size such as 50GB or 1.5GiB")
    return text


def dimensions(text: str) -> list[int]:
    """The shell may have split 16 x 16 x 8, so a word can hold no number."""
    return [int(part) for part in re.split(r"[xX,\s]+", text) if part]


def data_type(text: str) -> str:
    """A name, or NumPy's notation with a byte order, such as >f4."""
    name = _TYPE_NAMES.get(text.lower(), text.lower().removesuffix("_t"))
    if name not in choices.TYPE_NAMES and not re.fullmatch(r"[<>](f[248]|[iu][1248]|c8|c16)", name):
        raise argparse.ArgumentTypeError(f"{text!r} is none of {', '.join(choices.TYPE_NAMES)}")
    return name


def ranges(text: str) -> list[slice]:
    """START:STOP or START:STOP:STEP, with any left out, or one index."""
    slices = []
    for part in text.replace(",", " ").split():
        if part.count(":") > 2:
            raise argparse.ArgumentTypeError(f"{part} is not START:STOP:STEP")
        if ":" in part:
            slices.append(slice(*(int(word) if word else None for word in part.split(":"))))
        else:
            slices.append(slice(int(part), int(part) + 1 or None))
    return slices


def rule(text: str) -> tuple[str, dict[str, Any]]:
    """PATTERN:MODE=BOUND[,keep=V...], or auto or lossless. A pattern may hold colons."""
    pattern, _, rest = text.rpartition(":")
    coding, *kept = re.split(r",\s*keep(?:[-_]value)?\s*=", rest.lower())
    mode, _, bound = (word.strip() for word in coding.partition("="))
    if pattern and (mode, bound) == ("lossless", ""):
        return pattern, {"compressor": "lossless"}
    with contextlib.suppress(argparse.ArgumentTypeError):
        own = {"keep_value": [number(value.strip()) for value in kept]} if kept else {}
        if pattern and (mode, bound) == (choices.AUTO, ""):
            return pattern, {"error_bound": choices.AUTO, **own}
        if pattern and mode in _RULE_MODES:
            if mode == "ratio":
                return pattern, {"ratio": ratio(bound), **own}
            return pattern, {"error_mode": mode, "error_bound": real(bound), **own}
    raise argparse.ArgumentTypeError(
        f"{text!r} is neither PATTERN:MODE=BOUND, as in T:abs=0.01 or T:abs=0.01,keep=0, nor "
        f"PATTERN:auto or PATTERN:lossless; the modes are {', '.join(_RULE_MODES)}"
    )

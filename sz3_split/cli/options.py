"""The options that several commands share, and how their values are read."""

import argparse
import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

from sz3_split import choices
from sz3_split.cli.parser import several
from sz3_split.errors import UsageError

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
BOUND_OPTIONS = ("error_mode", "allow_outliers", "logscale", "fill_value", "keep_value", "effort")
CODING_OPTIONS = (*BOUND_OPTIONS, "entropy", "mode", "depth")
_RULE_MODES = (*choices.ERROR_MODES, "ratio")


def one_of(allowed: Sequence[str]) -> dict[str, Any]:
    """The keywords of an option that takes one of these words, in either case."""
    return {"choices": allowed, "type": str.lower}


def spellings(name: str) -> list[str]:
    """An option with hyphens and with underscores, the given one first."""
    words = re.split("[-_]", name[2:])
    return list(dict.fromkeys([name, "--" + "-".join(words), "--" + "_".join(words)]))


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


def add_region(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--region",
        **several(ranges),
        metavar="A:B",
        help=f"{what}, fastest axis first as in -d; B is left out, and : is all",
    )


def region(options: argparse.Namespace) -> list[slice] | None:
    """In NumPy's order."""
    return [part for parts in options.region for part in parts][::-1] if options.region else None


def add_input(parser: argparse.ArgumentParser, what: str) -> None:
    parser.usage = "%(prog)s FILE... [options]"
    parser.add_argument("-i", "--input", metavar="FILE", help=f"{what}; -i may be left out")


def add_output(
    parser: argparse.ArgumentParser, what: str, name: Callable[[str, argparse.Namespace], str]
) -> None:
    """`name` derives an output's path from the input's."""
    parser.add_argument(
        "-o", "--output", metavar="PATH", help=f"{what}; in a folder, it gets its default name"
    )
    parser.add_argument("-f", "--force", action="store_true", help="replace outputs that exist")
    parser.set_defaults(output_name=name)


def add_bound(group: Any, help: str | None = None, **reading: Any) -> None:
    names = ("-e", "--errorbound", *spellings("--error-bound"))
    group.add_argument(*names, metavar="E", help=help, **(reading or {"type": real}))


def add_raw_options(group: Any) -> None:
    group.add_argument(
        "-d",
        "--dimension",
        **several(dimensions),
        metavar="N",
        help="1 to 32 dimensions, fastest first: X Y Z, XxYxZ or X,Y,Z",
    )
    group.add_argument(
        *spellings("--data_type"),
        type=data_type,
        metavar="TYPE",
        help="float32 (default), float64, float16, bfloat16, complex64, complex128, or int or "
        "uint of 8, 16, 32 or 64 bits",
    )
    group.add_argument("--float64", action="store_true", help="short for --data_type float64")
    group.add_argument(
        *spellings("--header_size"),
        type=int,
        default=0,
        metavar="N",
        help="bytes before the values, kept unchanged",
    )


def raw_keywords(options: argparse.Namespace) -> dict[str, Any]:
    if options.float64 and options.data_type not in (None, "float64", "<f8", ">f8"):
        raise UsageError(f"--float64 contradicts --data_type {options.data_type}")
    lengths = [length for part in options.dimension or () for length in part]
    if options.dimension and not lengths:
        raise UsageError("-d holds no number; give the dimensions, fastest first")
    return {
        "shape": lengths[::-1] or None,
        "dtype": options.data_type or ("float64" if options.float64 else None),
        "header_size": options.header_size,
    }


def add_dataset(group: Any) -> None:
    group.add_argument(
        "--dataset", metavar="PATH", help="one array of a file or container that has several"
    )


def add_volume_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "the input (.npy, HDF5, NetCDF, TIFF and MRC files describe themselves)"
    )
    add_raw_options(group)
    group.add_argument(
        *spellings("--byte-order"), **one_of(choices.BYTE_ORDERS), help="default: little"
    )
    add_dataset(group)
    add_fill_value(group)


def add_fill_value(group: Any) -> None:
    group.add_argument(
        *spellings("--fill-value"),
        **several(number, repeats=True),
        metavar="V",
        help="values that mark missing data; they return exactly, and do not count in the range",
    )


def rule(text: str) -> tuple[str, dict[str, Any]]:
    """PATTERN:MODE=BOUND[,keep=V...] or PATTERN:lossless. A pattern may hold colons of its own."""
    pattern, _, rest = text.rpartition(":")
    coding, *kept = re.split(r",\s*keep(?:[-_]value)?\s*=", rest.lower())
    mode, _, bound = (word.strip() for word in coding.partition("="))
    if pattern and (mode, bound) == ("lossless", ""):
        return pattern, {"compressor": "lossless"}
    with contextlib.suppress(argparse.ArgumentTypeError):
        if pattern and mode in _RULE_MODES:
            own = {"keep_value": [number(value.strip()) for value in kept]} if kept else {}
            number_of = ratio if mode == "ratio" else real
            return pattern, {"error_mode": mode, "error_bound": number_of(bound), **own}
    raise argparse.ArgumentTypeError(
        f"{text!r} is neither PATTERN:MODE=BOUND, as in T:abs=0.01 or T:abs=0.01,keep=0, nor "
        f"PATTERN:lossless; the modes are {', '.join(_RULE_MODES)}"
    )


def add_rules(group: Any) -> None:
    group.add_argument(
        "--var",
        type=rule,
        action="append",
        metavar="PATTERN:MODE=BOUND",
        help="give the variables that match this bound, in physical units, as in T:abs=0.01, "
        "'*:rel=1e-4', pr:ratio=20,keep=0 or mask:lossless; may be repeated, and the first match "
        "wins; -e is then for the other fields, which without it stay exact",
    )


def variables(options: argparse.Namespace) -> dict[str, Any] | None:
    rules: dict[str, Any] = {}
    for pattern, keywords in options.var or ():
        if rules.setdefault(pattern, keywords) != keywords:
            options.warnings = (
                *options.warnings,
                f"--var {pattern} is given twice; the first counts",
            )
    return rules or None


def add_ratio(group: Any, **reading: Any) -> None:
    group.add_argument(
        "--ratio",
        metavar="R",
        help="instead of -e: choose the bound that makes it R times smaller",
        **(reading or {"type": ratio}),
    )


def add_size(group: Any, *, repeats: bool = False) -> None:
    group.add_argument(
        "--size",
        **several(size_word, repeats=repeats),
        metavar="BYTES",
        help="instead of -e: choose the bound that gives this size, such as 50GB or 1.5GiB",
    )


def add_keep_and_effort(group: Any) -> None:
    group.add_argument(
        *spellings("--keep-value"),
        **several(number, repeats=True),
        metavar="V",
        help="values that return exactly, and that no other becomes or crosses; 0 keeps signs",
    )
    group.add_argument(
        "--effort",
        **one_of(choices.EFFORTS),
        default="default",
        help="high makes spline take more time for a smaller file",
    )


def add_device(group: Any) -> None:
    group.add_argument(
        "--device",
        **one_of(choices.DEVICES),
        default="cpu",
        help="default: cpu; SZ3 and ZFP cannot run on a GPU",
    )


def add_bound_options(group: Any) -> None:
    """Those that hold for a container and for the HDF5 filter alike."""
    group.add_argument(
        *spellings("--error-mode"),
        **one_of(choices.ERROR_MODES),
        default="abs",
        help="-e is the largest error (abs, the default), a fraction of the range (rel) or of "
        "each value (pwrel), or the least PSNR in dB (psnr)",
    )
    group.add_argument(
        *spellings("--allow-outliers"),
        action="store_true",
        help="let the range include values that look like undeclared fill values",
    )
    group.add_argument(
        "--logscale", action="store_true", help="-e bounds the natural logarithm of each value"
    )
    add_keep_and_effort(group)


def add_coding_options(group: Any) -> None:
    add_bound_options(group)
    group.add_argument(
        "--entropy",
        **one_of(choices.ENTROPY_CODERS),
        default="none",
        help="pass the codec's output through rANS, and keep the smaller",
    )
    group.add_argument(
        "--mode",
        **one_of(choices.MODES),
        default="layer",
        help="direct takes the volume as one piece, and memory to match",
    )
    group.add_argument(
        "--depth",
        type=int,
        metavar="N",
        help="planes in a layer (default: 32, more if they are small)",
    )
    add_tile(group, "a tile's shape; small tiles make small crops quick, and compress less")


def add_tile(group: Any, what: str) -> None:
    group.add_argument(
        "--tile",
        **several(dimensions),
        metavar="N",
        help=f"fastest axis first as in -d: {what}",
    )


def coding_keywords(options: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """These options, and `--tile` in NumPy's order."""
    tile = options.tile and tuple(length for part in options.tile for length in part)[::-1]
    return {name: getattr(options, name) for name in names} | {"tile": tile}


def add_running_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("running")
    group.add_argument(
        "-t",
        "--threads",
        type=int,
        metavar="N",
        help="workers (default: the usable cores, up to 16 and within the memory allowed; 0 is "
        "every core); with --mpi, the ranks that read and write",
    )
    group.add_argument("--mpi", action="store_true", help="share the work among mpirun's ranks")
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument("-q", "--quiet", action="store_true", help="no progress and no summary")
    return group


def add_job_options(parser: argparse.ArgumentParser) -> Any:
    """Those of compress, decompress and repack."""
    group = add_running_options(parser)
    add_device(group)
    group.add_argument(
        "--resume", action="store_true", help="go on from an interrupted run, if any"
    )
    group.add_argument("--trace", metavar="FILE", help="record a timeline, for report or Perfetto")
    return group


def add_verify(group: Any) -> None:
    group.add_argument(
        "--verify",
        action="store_true",
        help="read the output back, and keep it only if it holds against the input",
    )


def job_keywords(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("device", "force", "resume", "trace")}

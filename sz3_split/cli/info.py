"""Show what a container holds."""

import argparse
import os
from typing import Any

from sz3_split import choices
from sz3_split.cli import options as shared
from sz3_split.cli.console import show, show_fields, show_json, size
from sz3_split.cli.summary import array_lines, named, plane_text
from sz3_split.errors import UsageError, counted
from sz3_split.options import DATASET
from sz3_split.storage.paths import is_store

_LONGEST_LIST = 16


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "the container, or its URL")
    shared.add(parser, DATASET)
    parser.add_argument(
        "--bounds", action="store_true", help="also each plane's bound; this reads the whole array"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(options: argparse.Namespace) -> int:
    from sz3_split.commands.info import describe

    if is_store(options.input):
        raise UsageError(f"{options.input} is a Zarr store, and no container; estimate lists it")
    if os.path.isdir(options.input):
        raise UsageError(f"{options.input} is a folder; give info the containers in it")
    facts = describe(options.input, options.dataset, with_bounds=options.bounds)
    if options.json:
        show_json(named(options, facts))
    else:
        if len(options.inputs) > 1 and options.input != options.inputs[0]:
            show("")
        show_fields(named(options, _readable(facts)))
        if len(facts["arrays"]) > 1 and not options.dataset:
            for line in ("arrays", *array_lines(facts["arrays"])):
                show(line)
        if options.bounds:
            _show_bounds(facts["bounds"])
    return 0


def _show_bounds(nested: Any) -> None:
    import numpy as np

    bounds = np.array(nested)
    show("bounds, by region")
    for index, bound in np.ndenumerate(bounds):
        place = [at if length > 1 else None for at, length in zip(index, bounds.shape, strict=True)]
        show(f"  {plane_text(place)}  {bound:.6g}")


def _readable(facts: dict[str, Any]) -> dict[str, object]:
    kind, files = facts["original"], len(facts["files"])
    whole = f"a folder of {counted(files, 'file')}" if files else f"a whole file ({kind})"
    fields = {
        "original": kind not in ("array", "mapping") and whole,
        **(_of_array(facts) if "shape" in facts else {}),
        "raw size": f"{size(facts['raw_bytes'])} ({facts['raw_bytes']} bytes)",
        "compressed size": f"{size(facts['compressed_bytes'])} ({facts['compressed_bytes']} bytes)",
        "ratio": f"{facts['ratio']:.2f}",
        "format version": facts["format_version"],
    }
    return {name: value for name, value in fields.items() if value}


def _of_array(facts: dict[str, Any]) -> dict[str, object]:
    def listed(values: list[Any], between: str = ", ") -> str:
        return between.join(map(str, values))

    def shown(attribute: Any) -> str:
        if not isinstance(attribute, list):
            return str(attribute)
        return listed(
            [*attribute[:_LONGEST_LIST], "..."] if attribute[_LONGEST_LIST:] else attribute
        )

    bound, codec = repr(facts["error_bound"]), facts["compressor"]
    if facts["logscale"]:
        bound += " on the logarithm"
    if facts["detail"]:
        bound += " of each plane's detail; --bounds lists them"
    if facts["entropy"] == "rans":
        codec += " with rANS"
    if facts["effort"] != "default":
        codec += f", at {facts['effort']} effort"
    asked = facts["error_mode"], facts["requested_bound"]
    if asked != ("abs", facts["error_bound"]) and not facts["detail"]:
        mode, number = asked
        is_target = mode in choices.TARGET_MODES
        bound += (
            f", from --{mode} {number:.15g}"
            if is_target
            else f", from --error-mode {mode} -e {number!r}"
        )
    fastest = "first" if facts["order"] == "C" else "last"
    lengths = listed(facts["shape"][::-1], " x ")
    return {
        "dimensions": f"{lengths} ({fastest} axis fastest)" if lengths else "none: one value",
        "data type": f"{facts['dtype']}, {facts['byte_order']}-endian",
        "compressor": codec,
        "error bound": bound,
        "fill values": listed(facts["fill_values"]),
        "kept values": listed(facts["keep_values"]),
        "tiles": f"{facts['tiles']} of {listed(facts['tile_shape'][::-1], ' x ') or 1}, "
        f"in {counted(facts['layers'], 'layer')} of depth {facts['depth']}",
        "header": facts["header_size"] and f"{facts['header_size']} bytes",
        "dataset": facts["dataset"],
        "dimension names": any(facts["dimension_names"]) and listed(facts["dimension_names"][::-1]),
        **{f"attribute {name}": shown(value) for name, value in facts["attributes"].items()},
    }

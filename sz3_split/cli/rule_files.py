"""Reads and writes files of rules: TOML with one rule on each line."""

from __future__ import annotations

import argparse
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sz3_split.cli import values
from sz3_split.errors import UsageError
from sz3_split.options import PatternInFile

if TYPE_CHECKING:
    from sz3_split.commands.estimate_files import Forecast

_HEAD = """\
# Rules for sz3_split. Give this file to compress, repack or estimate with --rules.
#
# Each line has a variable or a pattern, and one of: "auto", "lossless", "abs=E", "rel=E",
# "pwrel=E", "psnr=E", "detail=E" or "ratio=R". Add ",keep=V" to keep a value.
# The first rule that matches wins.
"""
_EXAMPLE = 'write a rule as in "T" = "abs=0.01" or "*" = "auto"'


def read_rules(path: str) -> dict[str, dict[str, Any]]:
    """As the keyword `variables` takes them. Lines are parsed alone, to name a wrong one."""
    from sz3_split.requests.rules import Rules
    from sz3_split.storage.files import explained

    with explained(f"read {path}"):
        data = Path(path).expanduser().read_bytes()
    rules: dict[str, dict[str, Any]] = {}
    lines = re.split(r"\r\n|\r|\n", data.decode(json.detect_encoding(data), "replace"))
    for number, line in enumerate(lines, 1):
        place = f"line {number} of {path}"
        try:
            for pattern, text in tomllib.loads(line).items():
                if not isinstance(text, str) or ":" in text:
                    raise UsageError(f"{line.strip()!r} is no rule; {_EXAMPLE}")
                if pattern in rules:
                    raise UsageError(f"{pattern} has a rule on an earlier line")
                _, own = values.rule(f"{pattern}:{text}")
                Rules.of({pattern: own})
                rules[PatternInFile.at(pattern, place)] = own
        except tomllib.TOMLDecodeError:
            raise UsageError(f"{place}: {line.strip()!r} is no line of TOML; {_EXAMPLE}") from None
        except (UsageError, argparse.ArgumentTypeError) as error:
            raise UsageError(f"{place}: {error}") from None
    if not rules:
        raise UsageError(f"{path} holds no rule; {_EXAMPLE}")
    return rules


def rules_text(forecast: Forecast, remarks: Mapping[str, str]) -> str:
    """`remarks` are by the variables' names."""
    return "\n".join(_lines(forecast, remarks)) + "\n"


def _lines(forecast: Forecast, remarks: Mapping[str, str]) -> Iterator[str]:
    from sz3_split.requests.rules import pattern_for

    yield _HEAD
    named = {row.name: row.rule for row in forecast.variables if row.has_one_rule}
    for name, rule in named.items():
        yield f"{_quoted(pattern_for(name))} = {_quoted(rule)}  # {remarks[name]}"
    # A lossy pattern that has nothing left to take would only bring a warning.
    is_needed = any(row.rule and not row.has_one_rule for row in forecast.variables)
    written = {*named, *map(pattern_for, named)}
    others = [(pattern, rule) for pattern, rule in forecast.rules if pattern not in written]
    if others:
        yield "\n# For all others. A wildcard takes only fields."
    for pattern, rule in others:
        mark = "" if is_needed or rule == "lossless" else "# "
        yield f"{mark}{_quoted(pattern)} = {_quoted(rule)}"
    for row in forecast.variables:
        if row.rule and not row.has_one_rule:
            yield f"# {_quoted(row.name)} differs from file to file, and so has no line of its own."
    if exact := [row for row in forecast.variables if not row.rule]:
        yield "\n# These stay exact. To change that, give one a rule at the top."
    for row in exact:
        yield f"# {_quoted(row.name)} {json.dumps(row.reason)[1:-1]}"


def _quoted(text: str) -> str:
    """JSON's strings are TOML's, but for one control character."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")

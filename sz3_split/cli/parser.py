"""argparse, made to notice repeated options and to find the inputs wherever they stand."""

import argparse
import os
import re
from collections.abc import Callable
from typing import Any, NoReturn

from sz3_split.cli.console import show
from sz3_split.cli.help import short_help
from sz3_split.errors import UsageError

_NAMES_OF_INPUTS = ("input", "dataset", "original")


class _Store(argparse.Action):
    """Notices an option that is given twice, where argparse would let the last win in silence."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        if (earlier := parser.given.get(self.dest, values)) != values:
            if self.dest in _NAMES_OF_INPUTS:
                advice = "run the command once for each"
                if self.dest == "input":
                    advice = "give several inputs without it"
                parser.error(f"{option} is given twice, as {earlier} and as {values}; {advice}")
            namespace.warnings = (*namespace.warnings, f"{option} is given twice; the last counts")
        parser.given[self.dest] = values
        setattr(namespace, self.dest, values)


class _StoreSeveral(_Store):
    """Its values end at the first word that is no value and names an input."""

    def __init__(self, *, read: Callable[[str], Any], repeats: bool, **keywords: Any) -> None:
        super().__init__(nargs="+", **keywords)
        self._read, self._repeats = read, repeats

    def __call__(self, parser: Any, namespace: Any, words: Any, option: str | None = None) -> None:
        values = []
        for place, word in enumerate(words):
            try:
                values.append(self._read(word))
            except (ValueError, argparse.ArgumentTypeError) as error:
                if place and (word == "-" or "://" in word or os.path.lexists(word)):
                    namespace.inputs = (*namespace.inputs, *words[place:])
                    break
                reason = f"{word!r} is no value for it" if isinstance(error, ValueError) else error
                raise argparse.ArgumentError(
                    self, f"{reason}, and no file has that name" if place else str(reason)
                ) from None
        else:
            if os.path.lexists(words[-1]):
                namespace.swallowed = option, words[-1]
        if self._repeats:
            setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), *values])
        else:
            super().__call__(parser, namespace, values, option)


class _ShowShortHelp(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        for line in short_help(parser.prog, parser.format_usage(), parser.description).splitlines():
            show(line)
        parser.exit()


def several(read: Callable[[str], Any], *, repeats: bool = False) -> dict[str, Any]:
    """The keywords of an option that takes a list of words, or with `repeats` several lists."""
    return {"action": _StoreSeveral, "read": read, "repeats": repeats}


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # An abbreviation that works today could not be kept once another option is added.
        super().__init__(allow_abbrev=False, add_help=False, **keywords)
        self.given: dict[str, Any] = {}
        self.register("action", None, _Store)
        self.set_defaults(warnings=(), inputs=(), swallowed=None)
        self.add_argument(
            "-h",
            action=_ShowShortHelp,
            nargs=0,
            default=argparse.SUPPRESS,
            help="show examples and the main options",
        )
        self.add_argument("--help", action="help", help="show every option")
        # So that -1e20, -inf and -5: are values, and not unknown options.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")

"""Which request holds for which variable: `--var`, or `variables` in Python."""

import dataclasses
import fnmatch
import glob
import importlib.util
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sz3_split.choices import TARGET_MODES
from sz3_split.errors import UsageError, some_of
from sz3_split.options import COMPRESSOR, OF_CODING, OF_RULES, spelled_rule
from sz3_split.report import Report
from sz3_split.requests.arguments import shown
from sz3_split.requests.goals import Detail, is_auto
from sz3_split.requests.request import Request, missing_bound

_KEYWORDS = {option.name for option in OF_RULES}
_NO_NUMBER = {"error_bound": None, "error_mode": "abs", "ratio": None, "size": None}
_NO_BOUND = _NO_NUMBER | {"logscale": False}


def pattern_for(name: str) -> str:
    """One that matches nothing else, as a name such as u[x] would match ux."""
    return glob.escape(name)


class Rule(NamedTuple):
    pattern: str
    request: Request

    def matches(self, paths: Sequence[str]) -> bool:
        pattern = self.pattern.lstrip("/")
        return self.is_name_of(paths) or any(
            fnmatch.fnmatchcase(n, pattern) for n in self._names(paths)
        )

    def is_name_of(self, paths: Sequence[str]) -> bool:
        """Whether it is the variable's own name, and no wildcard."""
        pattern = self.pattern.lstrip("/")
        return any(pattern in (name, pattern_for(name)) for name in self._names(paths))

    def _names(self, paths: Sequence[str]) -> list[str]:
        """A pattern with a slash is held against whole paths, and any other against names."""
        return [p.lstrip("/") if "/" in self.pattern else posixpath.basename(p) for p in paths]


class Choice(NamedTuple):
    request: Request
    is_by_name: bool
    """If the user named the variable, a request that does not suit it is refused. Otherwise the
    variable stays exact, with a warning."""
    pattern: str | None = None


@dataclass(frozen=True)
class Rules:
    rules: tuple[Rule, ...]
    default: Request | None
    """For what no rule matches. None if there are rules, and the call itself has no bound."""
    device: str | None = None
    names_compressor: bool = False
    keeps_bytes: bool = False
    """The call has neither a bound nor a rule, so a file must return byte for byte."""

    @classmethod
    def of(cls, variables: Any, **keywords: Any) -> "Rules":
        """`keywords` are the call's own coding keywords. A rule takes from them what it lacks."""
        if unknown := keywords.keys() - {option.name for option in OF_CODING}:
            raise UsageError(f"{unknown.pop()} is no keyword; see {', '.join(sorted(_KEYWORDS))}")
        device, names_compressor = keywords.get("device"), keywords.get("compressor") is not None
        has_bound = keywords.get("compressor") == "lossless" or any(
            keywords.get(name) is not None for name in ("error_bound", *TARGET_MODES)
        )
        if variables is None:
            # These two say how to read a bound, so one has been forgotten, which is refused.
            awaits_bound = keywords.get("error_mode", "abs") != "abs" or keywords.get("logscale")
            if has_bound or awaits_bound:
                return cls((), Request.of(**keywords), device, names_compressor)
            exact = Request.of(**keywords | {"error_bound": 0})
            return cls((), exact, device, names_compressor, keeps_bytes=True)
        if not (isinstance(variables, Mapping) and variables):
            raise UsageError(
                f"variables is {shown(variables)}; give patterns and their keywords, such as "
                '{"T": {"error_bound": 0.01}}'
            )
        rules = tuple(_rule(pattern, own, keywords) for pattern, own in variables.items())
        return cls(rules, Request.of(**keywords) if has_bound else None, device, names_compressor)

    def require_bound(self, what: str) -> None:
        if self.keeps_bytes:
            raise missing_bound(f", and {what} needs it")

    def for_raw_volume(self, report: Report) -> Request:
        """SZ3 is the default, as in the C++ tool, wherever it can run with these options."""
        self.require_bound("a raw volume")
        request = self.default
        assert request
        lacks_gpu_stage = request.device == "gpu" and request.entropy == "none"
        is_ours = request.effort != "default" or isinstance(request.goal, Detail)
        if self.names_compressor or is_ours or lacks_gpu_stage:
            return request
        if not importlib.util.find_spec("pysz"):
            report.note("SZ3 is not the codec, since this machine has no pysz")
            return request
        report.note(f"{COMPRESSOR('spline')} is faster than SZ3, and usually makes a smaller file")
        return dataclasses.replace(request, compressor="sz3")

    @property
    def has_lossy_default(self) -> bool:
        return self.default is not None and self.default.is_lossy

    @property
    def exact(self) -> Request:
        """For what no rule takes. Its effort is that of the call's bound, or of the first rule."""
        effort = (self.default or self.rules[0].request).effort
        return Request(compressor="lossless", effort=effort, device=self.device)

    def choose(
        self, paths: Sequence[str], *, exact_unless_named: bool, is_main_array: bool
    ) -> Choice | None:
        """The first rule that matches, or else the call's own bound. None if neither applies.

        A variable that is `exact_unless_named`, such as a coordinate, is lossy only by a rule with
        its own name. The call's bound counts as such for a main array, like a TIFF file's image.
        """
        for rule in self.rules:
            is_named = rule.is_name_of(paths)
            passes_over = exact_unless_named and rule.request.is_lossy and not is_named
            if rule.matches(paths) and not passes_over:
                return Choice(rule.request, is_named, rule.pattern)
        passes_over = exact_unless_named and self.has_lossy_default and not is_main_array
        return Choice(self.default, is_main_array) if self.default and not passes_over else None

    def unmatched(self, variables: Iterable[Sequence[str]]) -> list[str]:
        """The patterns that match none of these, which are each given by their paths."""
        left = list(self.rules)
        for paths in variables:
            if not (left := [rule for rule in left if not rule.matches(paths)]):
                break
        return [rule.pattern for rule in left]

    def require_matches(self, variables: Sequence[Sequence[str]], name: str) -> None:
        if patterns := self.unmatched(variables):
            # Those that differ from it only in case come first.
            folded = Rule(patterns[0].lower(), self.exact)
            ordered = sorted(variables, key=lambda paths: not folded.matches([paths[0].lower()]))
            present = some_of([paths[0] for paths in ordered]) or "no variables that we can read"
            raise UsageError(
                f"{spelled_rule(patterns[0])} matches nothing in {name}, which has {present}"
            )


def _rule(pattern: Any, own: Any, common: Mapping[str, Any]) -> Rule:
    if not (isinstance(pattern, str) and re.search("[^/]", pattern) and isinstance(own, Mapping)):
        raise UsageError(
            f"variables holds {shown(pattern)}: {shown(own)}; give a pattern and its keywords, "
            'such as "T": {"error_bound": 0.01}'
        )
    if unknown := own.keys() - _KEYWORDS:
        raise UsageError(
            f"{spelled_rule(pattern)} has {shown(unknown.pop())}; its keywords are "
            f"{', '.join(sorted(_KEYWORDS))}"
        )
    keywords = dict(common)
    if is_auto(own.get("error_bound")):
        own = {"error_mode": Detail.mode, **own}
    # A rule's bound takes the place of the call's target, and its ratio that of the call's bound.
    if "error_bound" in own:
        keywords |= dict.fromkeys(TARGET_MODES)
    if "ratio" in own:
        keywords |= _NO_NUMBER
    keywords |= {**(_NO_BOUND if own.get("compressor") == "lossless" else {}), **own}
    # The call's logscale and allow_outliers are for those rules that they go with.
    mode = keywords.get("error_mode", "abs")
    keywords["logscale"] = own.get("logscale", mode == "abs" and keywords.get("logscale", False))
    if mode not in ("rel", "psnr"):
        keywords["allow_outliers"] = own.get("allow_outliers", False)
    try:
        return Rule(pattern, Request.of(**keywords))
    except UsageError as error:
        raise UsageError(f"in {spelled_rule(pattern)}: {error}") from None

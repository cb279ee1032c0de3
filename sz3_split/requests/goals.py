"""What the user asks of the error, with a class for each mode.

A goal is no bound yet. passes/settling.py turns it into one, with the help of the values.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from sz3_split.choices import AUTO, AUTO_SHARE
from sz3_split.errors import UsageError
from sz3_split.options import BY_NAME, ERROR_BOUND, ERROR_MODE, LOGSCALE, RATIO, SIZE
from sz3_split.requests.arguments import is_finite, shown


@dataclass(frozen=True)
class Goal:
    number: float
    allow_outliers: bool = False
    """Whether a range counts the values that look like markers."""

    mode: ClassVar[str]
    needs_range: ClassVar[bool] = False
    takes_logarithms: ClassVar[bool] = False

    @classmethod
    def check(cls, number: Any) -> None:
        if not is_finite(number) or number < 0:
            raise UsageError(
                f"{ERROR_BOUND} is {shown(number)}; it must be a finite number, 0 or more, "
                f"or {AUTO}"
            )

    @property
    def keywords(self) -> dict[str, Any]:
        """The options that ask for it."""
        return {ERROR_BOUND.name: self.number, ERROR_MODE.name: self.mode}


class Absolute(Goal):
    mode = "abs"


class RangeRelative(Goal):
    mode, needs_range = "rel", True


class PointwiseRelative(Goal):
    mode, takes_logarithms = "pwrel", True


class Detail(Goal):
    mode = "detail"


class Psnr(Goal):
    mode, needs_range = "psnr", True

    @classmethod
    def check(cls, number: Any) -> None:
        super().check(number)
        if number == 0:
            raise UsageError(
                f"{ERROR_BOUND} is 0; {ERROR_MODE('psnr')} needs a number of dB above 0"
            )


class Target(Goal):
    """Its bound is found by coding a sample at several. Its mode is the name of its option."""

    example: ClassVar[str]

    @classmethod
    def check(cls, number: Any) -> None:
        if not is_finite(number) or number <= 1:
            raise UsageError(
                f"{BY_NAME[cls.mode]} is {shown(number)}; it must be a finite number above 1, "
                f"such as {cls.example}"
            )

    @property
    def keywords(self) -> dict[str, Any]:
        return {self.mode: self.number}

    def __str__(self) -> str:
        return BY_NAME[self.mode](int(self.number) if self.number.is_integer() else self.number)


class Ratio(Target):
    mode, example = RATIO.name, "20 for a twentieth of the size"


class Size(Target):
    """Of the whole container, in bytes."""

    mode, example = SIZE.name, "50GB"


EXACT = Absolute(0.0)
_BY_ERROR_MODE = {
    kind.mode: kind for kind in (Absolute, RangeRelative, PointwiseRelative, Psnr, Detail)
}


def is_auto(bound: object) -> bool:
    return isinstance(bound, str) and bound.strip().lower() == AUTO


def with_auto_spelled_out(keywords: Mapping[str, Any]) -> dict[str, Any]:
    if not is_auto(keywords.get("error_bound")):
        return dict(keywords)
    if (mode := keywords.get("error_mode", "abs")) not in ("abs", "detail") or keywords.get(
        "logscale"
    ):
        other = LOGSCALE if keywords.get("logscale") else ERROR_MODE(mode)
        raise UsageError(f"{ERROR_BOUND(AUTO)} has a mode of its own; leave out {other}")
    return {**keywords, "error_bound": AUTO_SHARE, "error_mode": Detail.mode}


def goal_of(keywords: Mapping[str, Any]) -> Goal | None:
    """From options that go together. None if they hold no number."""
    kind: type[Goal] = _BY_ERROR_MODE[keywords.get("error_mode", "abs")]
    number = keywords.get("error_bound")
    for target in (Ratio, Size):
        if keywords.get(target.mode) is not None:
            kind, number = target, keywords[target.mode]
    if number is None:
        return None
    kind.check(number)
    # This turns -0.0 into 0.0 without arithmetic, which a foreign floating-point mode changes.
    return kind(abs(float(number)), keywords.get("allow_outliers", False))

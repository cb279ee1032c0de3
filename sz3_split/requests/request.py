"""How the user wants an array coded, checked before any file is touched."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from sz3_split.choices import AUTO, AUTO_SHARE
from sz3_split.codec_table import NEWEST
from sz3_split.errors import UsageError
from sz3_split.formats.meaning import Meaning, Number
from sz3_split.options import (
    COMPRESSOR,
    DEVICE,
    ENTROPY,
    ERROR_BOUND,
    FILL_VALUE,
    KEEP_VALUE,
    RATIO,
)
from sz3_split.requests.arguments import checked_together, is_finite, shown
from sz3_split.requests.goals import EXACT, Detail, Goal, goal_of, with_auto_spelled_out
from sz3_split.requests.tiling import Tiling, tiling_of
from sz3_split.settings import MOST_KEEP_VALUES, Coding


def missing_bound(why: str = "") -> UsageError:
    return UsageError(
        f"{ERROR_BOUND} is missing{why}; give a bound, auto, 0 to lose nothing, or {RATIO}"
    )


@dataclass(frozen=True)
class Request:
    """The fields after the first two are the options of the same names."""

    goal: Goal = EXACT
    tiling: Tiling = Tiling()  # noqa: RUF009  # It cannot change.
    compressor: str = "spline"
    effort: str = "default"
    entropy: str = "none"
    device: str | None = None
    logscale: bool = False
    fill_value: tuple[Number, ...] = ()
    keep_value: tuple[Number, ...] = ()

    @classmethod
    def of(cls, **keywords: Any) -> "Request":
        """From the options of `OF_CODING`."""
        given = checked_together(with_auto_spelled_out(keywords))
        own = {name: given[name] for name in _OPTIONS if given.get(name) is not None}
        if (goal := goal_of(given)) is None and own.get("compressor") != "lossless":
            raise missing_bound()
        request = cls(goal or EXACT, tiling_of(given), **own)
        request._check()
        return request

    def _check(self) -> None:
        for value in self.keep_value:
            if not is_finite(value):
                raise UsageError(
                    f"{KEEP_VALUE} is {shown(value)}; give a finite real number, since NaN and Inf "
                    "always return exactly"
                )
        if (count := len(set(self.keep_value))) > MOST_KEEP_VALUES:
            raise UsageError(
                f"{KEEP_VALUE} has {count} values, and the limit is {MOST_KEEP_VALUES}"
            )
        if self.device == "gpu" and self.entropy == "none" and NEWEST[self.compressor].is_foreign:
            raise UsageError(
                f"{DEVICE('gpu')} has nothing to run with {COMPRESSOR(self.compressor)}; "
                f"add {ENTROPY('rans')}, or choose {COMPRESSOR('spline')} or lossless"
            )

    @property
    def is_lossy(self) -> bool:
        return self.goal.number > 0

    @property
    def takes_logarithms(self) -> bool:
        return self.logscale or self.goal.takes_logarithms

    @property
    def is_pointwise(self) -> bool:
        """Whether each value's error is relative to that value."""
        return self.is_lossy and self.takes_logarithms

    @property
    def rule(self) -> str:
        """Its bound and its kept values, as `--var` takes them."""
        if not self.is_lossy:
            return "lossless"
        mode = "logscale" if self.logscale else self.goal.mode
        bound = AUTO if self.goal == Detail(AUTO_SHARE) else f"{mode}={self.goal.number!r}"
        return ",keep=".join([bound, *map(repr, self.keep_value)])

    def made_exact(self) -> "Request":
        """With the same codec and tiles, and nothing that only a bound needs."""
        return dataclasses.replace(self, goal=EXACT, logscale=False, fill_value=(), keep_value=())

    def coding_for(self, meaning: Meaning, *, is_physical: bool = False) -> Coding:
        """With `is_physical`, the values to keep are unpacked ones."""
        for value in self.fill_value:
            if not meaning.can_hold(value):
                raise UsageError(
                    f"{FILL_VALUE} is {shown(value)}, which {meaning.dtype} cannot hold"
                )
        kept = meaning.nearest([*self.keep_value, *meaning.kept], are_unpacked=is_physical)
        coding = Coding(
            meaning.dtype,
            NEWEST[self.compressor],
            logscale=self.takes_logarithms,
            entropy=self.entropy == "rans",
            effort=self.effort,
            keep_bytes=kept.tobytes(),
            detail=self.is_lossy and isinstance(self.goal, Detail),
        )
        fills = meaning.held([*self.fill_value, *meaning.fills])
        return dataclasses.replace(meaning, fills=fills).applied_to(coding)


_OPTIONS = [field.name for field in dataclasses.fields(Request)[2:]]

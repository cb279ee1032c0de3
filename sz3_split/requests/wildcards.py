"""Keeps wildcards to the fields, and tells the user what they left exact."""

import dataclasses
import posixpath
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sz3_split.choices import AUTO
from sz3_split.errors import counted
from sz3_split.formats import fields
from sz3_split.formats.attributes import StoredDataset
from sz3_split.formats.field_values import why_no_field
from sz3_split.formats.inventory import (
    INTEGERS,
    NO_NUMBERS,
    QUANTIZED,
    WHOLE_NUMBERS,
    Cutout,
    Described,
    UnsuitableError,
    Variable,
)
from sz3_split.formats.memory import MemorySource
from sz3_split.formats.source import Source
from sz3_split.options import VARIABLES, spelled_rule
from sz3_split.requests.rules import Choice, Rule, Rules
from sz3_split.results import ExactVariable
from sz3_split.storage.places import NO_RUNS, Holes

_MOST_NAMED = 3
# A real field may be exact for these reasons. Below this size it is not worth a rule.
_DOUBTFUL_REASONS, _FEWEST_BYTES_TO_ADVISE = (INTEGERS, WHOLE_NUMBERS, QUANTIZED), 16 << 10

Surveyor = Callable[[Source, int | None], str | None]


def variables_of(sources: Sequence[Source]) -> list[Variable]:
    """The arrays of a mapping, in the terms of a file's inventory."""
    declared = list(map(_declared, sources))
    reasons = fields.why_exact(declared, StoredDataset(sources[0].layout).groups.values())
    found = zip(sources, reasons, fields.time_axes(declared), strict=True)
    return [
        Variable(
            [one.layout.name],
            partial(Cutout, one, Holes(NO_RUNS)),
            one.layout.nbytes,
            is_plain=True,
            why_exact=reason,
            time_axis=axis,
        )
        for one, reason, axis in found
    ]


def _declared(source: Source) -> fields.Declared:
    assert isinstance(source, MemorySource)
    layout, stored = source.layout, StoredDataset(source.layout)
    attributes = {str(name): value for name, value in source.attributes().items()}
    # This is netCDF4's word for the names of a variable's axes.
    axes: Any = layout.dataset.get("dimensions") or getattr(source.array, "dimensions", ())
    names = [axis if isinstance(axis, str) else "" for axis in axes]
    return fields.Declared(
        [layout.name],
        None if stored.is_chars else layout.dtype,
        layout.shape,
        attributes | stored.attributes,
        names,
        is_scale=names[:1] == [posixpath.basename(layout.name)],
    )


def choice_for(
    variable: Variable,
    rules: Rules,
    *,
    is_main_array: bool = False,
    surveyor: Surveyor = why_no_field,
) -> Choice | None:
    """Reads values only if a wildcard would take them. What they show goes into `why_exact`."""

    def choose() -> Choice | None:
        is_exact = variable.why_exact is not None
        return rules.choose(
            variable.names, exact_unless_named=is_exact, is_main_array=is_main_array
        )

    choice = choose()
    if choice and choice.request.is_lossy and not choice.is_by_name:
        # Whoever stores the variable reports that it is unsuitable.
        with suppress(UnsuitableError):
            variable.why_exact = surveyor(variable.cutout.source, variable.time_axis)
        return choose()
    return choice


def left_exact(variable: Variable, choice: Choice | None, rules: Rules) -> list[ExactVariable]:
    """The variable, if a wildcard has passed over it, and no rule has asked for it."""
    if choice or not (variable.why_exact and variable.nbytes):
        return []
    if not rules.choose(variable.names, exact_unless_named=False, is_main_array=False):
        return []
    return [ExactVariable(variable.names[0], variable.nbytes, variable.why_exact)]


def exact_notes(variables: Sequence[ExactVariable]) -> list[str]:
    if not variables:
        return []
    by_size = sorted(variables, key=lambda one: -one.raw_bytes)
    named = (f"{one.name} ({one.raw_bytes:,} bytes) {one.reason}" for one in by_size[:_MOST_NAMED])
    note = (
        f"{sum(one.raw_bytes for one in variables):,} bytes in "
        f"{counted(len(variables), 'variable')} stay exact, since a wildcard takes only fields. "
        f"The largest: {'; '.join(named)}"
    )
    for name, raw_bytes, reason in by_size[:_MOST_NAMED]:
        if reason in _DOUBTFUL_REASONS and raw_bytes >= _FEWEST_BYTES_TO_ADVISE:
            rule = spelled_rule(name, AUTO)
            return [f"{note}. If {name} is a field, name it in a rule: {rule}"]
    return [note]


def idle_bound_warning(name: str) -> str:
    return (
        f"the bound applies to nothing in {name}, so all of it is stored exactly; it takes the "
        "floating-point fields of NetCDF, HDF5, Zarr, FITS, TIFF, MRC and .npy files, and "
        f"{VARIABLES} names others"
    )


def idle_rule_warnings(rules: Rules, variables: Iterable[Variable | Described]) -> list[str]:
    """For the rules that match, but never win."""
    matched = {rule.pattern: list[Variable | Described]() for rule in rules.rules}
    for variable in variables:
        is_exact = variable.why_exact is not None
        if choice := rules.choose(variable.names, exact_unless_named=is_exact, is_main_array=False):
            matched.pop(choice.pattern or "", None)
        if not matched:
            break
        for rule in rules.rules:
            if rule.pattern in matched and rule.matches(variable.names):
                matched[rule.pattern].append(variable)
    return [
        f"{spelled_rule(rule.pattern)} has no effect: "
        f"{_why_idle(rule, matched[rule.pattern], rules)}"
        for rule in rules.rules
        if matched.get(rule.pattern)
    ]


def _why_idle(rule: Rule, matched: Sequence[Variable | Described], rules: Rules) -> str:
    if not (numeric := [one for one in matched if one.why_exact != NO_NUMBERS]):
        return "nothing that it matches holds numbers"
    earlier = dataclasses.replace(rules, rules=rules.rules[: rules.rules.index(rule)], default=None)
    passed_over = [
        one
        for one in numeric
        if not earlier.choose(
            one.names, exact_unless_named=bool(one.why_exact), is_main_array=False
        )
    ]
    if not passed_over:
        return "earlier rules take all numbers that it matches"
    largest = max(passed_over, key=lambda one: one.nbytes)
    return f"{largest.names[0]} {largest.why_exact}, so only its own name makes it lossy"

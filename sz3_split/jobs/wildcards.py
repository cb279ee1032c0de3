"""Keeps wildcards to the fields, and tells the user what they left exact."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from sz3_split.errors import counted
from sz3_split.formats import fields
from sz3_split.formats.field_values import Survey, survey
from sz3_split.formats.inventory import NO_NUMBERS, Cutout, UnsuitableError, Variable
from sz3_split.formats.memory import MemorySource
from sz3_split.formats.source import Source
from sz3_split.jobs.rules import Choice, Rule, Rules
from sz3_split.results import ExactVariable
from sz3_split.storage.places import NO_RUNS, Holes

_MOST_NAMED = 3

Surveyor = Callable[[Source], Survey]


def variables_of(sources: Sequence[Source]) -> list[Variable]:
    """The arrays of a mapping, in the terms of a file's inventory."""
    reasons = fields.why_exact(list(map(_declared, sources)))
    return [
        Variable(
            [one.layout.name], partial(Cutout, one, Holes(NO_RUNS)), one.layout.nbytes, True, reason
        )
        for one, reason in zip(sources, reasons, strict=True)
    ]


def _declared(source: Source) -> fields.Declared:
    assert isinstance(source, MemorySource)
    layout, array = source.layout, source.array
    attributes = {str(name): value for name, value in source.attributes().items()}
    # netCDF4 and xarray name their axes, each under its own word.
    axes = getattr(array, "dimensions", None) or getattr(array, "dims", ())
    names = [axis for axis in axes if isinstance(axis, str)]
    return fields.Declared([layout.name], layout.dtype, layout.shape, attributes, names)


def choice_for(
    variable: Variable, rules: Rules, *, is_main_array: bool = False, surveyor: Surveyor = survey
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
            variable.why_exact = surveyor(variable.cutout.source).why_exact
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
    largest = sorted(variables, key=lambda one: -one.raw_bytes)[:_MOST_NAMED]
    named = "; ".join(f"{one.name} ({one.raw_bytes:,} bytes) {one.reason}" for one in largest)
    return [
        f"{sum(one.raw_bytes for one in variables):,} bytes in "
        f"{counted(len(variables), 'variable')} stay exact, since a wildcard takes only fields. "
        f"The largest: {named}. To take one, name it in a rule: --var {largest[0].name}:rel=1e-4"
    ]


def idle_bound_warning(name: str) -> str:
    return (
        f"the bound applies to nothing in {name}, so all of it is stored exactly; it takes the "
        "floating-point fields of NetCDF, HDF5, TIFF, MRC and .npy files, and --var names others"
    )


def idle_rule_warnings(
    rules: Rules, variables: Iterable[tuple[Sequence[str], str | None]]
) -> list[str]:
    """For the rules that match, but never win. Each variable is its names and its `why_exact`."""
    idle, reasons = {rule.pattern: rule for rule in rules.rules}, {}
    for names, why_exact in variables:
        is_exact = why_exact is not None
        if choice := rules.choose(names, exact_unless_named=is_exact, is_main_array=False):
            idle.pop(choice.pattern or "", None)
        if not idle:
            break
        for pattern, rule in idle.items():
            if pattern not in reasons and rule.matches(names):
                reasons[pattern] = _why_idle(rule, names, why_exact)
    return [f"--var {one} has no effect: {reasons[one]}" for one in idle if one in reasons]


def _why_idle(rule: Rule, names: Sequence[str], why_exact: str | None) -> str:
    if why_exact in (None, NO_NUMBERS) or rule.is_name_of(names):
        return "earlier rules take all numbers that it matches"
    return f"{names[0]} {why_exact}, so only its own name makes it lossy"

"""All that is to go into one container, planned but for the bounds."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from sz3_split.container.header import LARGEST_HEADER, Header, Origin
from sz3_split.container.volume import Volume
from sz3_split.core.binding.planes import plane_axes_of
from sz3_split.errors import UsageError
from sz3_split.formats.attributes import declaring, without_attributes
from sz3_split.formats.fortran import file_size
from sz3_split.formats.repacking import ATTRIBUTES
from sz3_split.formats.source import Source
from sz3_split.plan import Plan
from sz3_split.report import Report
from sz3_split.requests.goals import Absolute
from sz3_split.requests.request import Request
from sz3_split.settings import Coding, Settings
from sz3_split.storage.files import InputFile
from sz3_split.tiles.coder import Engine, choose_device

HAS_OFFSET = "is packed with an add_offset, so no pointwise relative bound holds"


@dataclass(frozen=True)
class PlannedVolume:
    source: Source
    request: Request
    coding: Coding
    plan: Plan
    is_physical: bool
    """Its bound is meant for the unpacked values. Otherwise it may be meant for the stored ones."""
    is_by_name: bool
    """The user asked for this array, and not with a wildcard. See `Choice.is_by_name`."""
    is_asked_for: bool
    """Its request is the user's, and not just that for what no rule takes."""

    @classmethod
    def of(
        cls,
        source: Source,
        request: Request,
        report: Report,
        *,
        is_physical: bool = False,
        is_by_name: bool = True,
        is_asked_for: bool = True,
    ) -> "PlannedVolume":
        coding = request.coding_for(source.meaning, is_physical=is_physical)
        coding = dataclasses.replace(coding, plane_axes=plane_axes_of(source.layout.shape))
        plan = request.tiling.plan(source.layout, coding, report)
        return cls(source, request, coding, plan, is_physical, is_by_name, is_asked_for)

    @property
    def heeds_packing(self) -> bool:
        """Whether its bound must be turned into stored units, or be checked against that."""
        meaning, request = self.source.meaning, self.request
        has_units = request.is_lossy and isinstance(request.goal, Absolute) and not request.logscale
        may_have_units = has_units or (self.is_physical and not self.coding.detail)
        return meaning.is_packed and meaning.can_unpack and may_have_units

    @property
    def engine(self) -> Engine:
        return Engine(
            self.coding, choose_device(self.request.device, self.coding, self.source.card)
        )


class Collection:
    def __init__(
        self,
        name: str,
        volumes: Sequence[PlannedVolume],
        report: Report,
        origin: Origin = Origin(),  # noqa: B008  # It cannot change.
        linked_paths: Sequence[str] = (),
    ) -> None:
        """`linked_paths` are those of the files that a whole file links to."""
        self.name, self.report, self.origin, self.linked_paths = name, report, origin, linked_paths
        self.volumes: list[PlannedVolume] = []
        first = 0
        for number, volume in enumerate(volumes):
            plan = dataclasses.replace(volume.plan, first=first)
            self.volumes.append(dataclasses.replace(volume, plan=plan))
            first = plan.tiles.stop
            if volume.request.is_pointwise and volume.source.meaning.offset:
                raise UsageError(f"{self.name_of(number)} {HAS_OFFSET}; give an absolute bound")
        exact = self.header([volume.coding.settled(0.0) for volume in volumes])
        if broken := exact.broken_limit():
            raise UsageError(f"a container of {name} would have {broken}")
        self.fingerprint = fingerprint_of(exact, [v.request.goal.number for v in volumes])
        """The same for all jobs that ask the same of the same layouts."""
        # A bound on the root mean square adds a few bytes later.
        if len(self.fingerprint) > LARGEST_HEADER - 64 * len(volumes):
            raise UsageError(
                f"the attributes and places of the arrays in {name} pass the header's "
                f"{LARGEST_HEADER} bytes; divide the arrays among several files"
            )

    @property
    def file(self) -> InputFile | None:
        return self.volumes[0].source.file

    @property
    def paths(self) -> list[str]:
        sources = self.volumes[:1] if self.origin.is_whole_file else self.volumes
        return list(dict.fromkeys(path for volume in sources for path in volume.source.paths))

    @property
    def raw_bytes(self) -> int:
        return sum(self.origin.sizes or (file_size(v.source.layout) for v in self.volumes))

    def name_of(self, number: int) -> str:
        """For a message."""
        if self.origin.kind == "array":
            return self.name
        return f"{self.volumes[number].source.layout.name} in {self.name}"

    def header(self, settings: Sequence[Settings]) -> Header:
        volumes = []
        for planned, settled in zip(self.volumes, settings, strict=True):
            source, goal = planned.source, planned.request.goal
            is_derived = not isinstance(goal, Absolute) or planned.heeds_packing
            layout = source.layout
            if planned.request.is_lossy and not self.origin.is_whole_file:
                layout = without_attributes(layout, ATTRIBUTES)  # They record an earlier bound.
            volume = Volume(
                declaring(layout, planned.request.fill_value),
                settled,
                planned.plan,
                (goal.mode, goal.number) if is_derived else None,
                source.place if self.origin.is_whole_file else None,
            )
            volumes.append(volume)
        return Header(tuple(volumes), self.origin)


def fingerprint_of(header: Header, numbers: Sequence[float] = ()) -> bytes:
    """What a header says of its job's arguments, without the bounds that came from the values.

    `numbers` are those of the goals, if the header does not hold them yet.
    """
    volumes = [
        dataclasses.replace(
            volume,
            settings=volume.settings.settled(0.0),
            goal=(volume.asked[0], numbers[index]) if numbers else volume.asked,
        )
        for index, volume in enumerate(header.volumes)
    ]
    return dataclasses.replace(header, volumes=tuple(volumes)).packed

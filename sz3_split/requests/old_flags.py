"""The flags that the C++ tool needed to decompress. Its files still do, and ours accept them."""

from dataclasses import dataclass, field

from sz3_split.container.volume import Volume
from sz3_split.formats.detection import Hints
from sz3_split.options import COMPRESSOR, DEPTH, ERROR_BOUND, HEADER_SIZE, LOGSCALE, MODE


@dataclass(frozen=True)
class OldFlags:
    hints: Hints = field(default_factory=Hints)
    compressor: str | None = None
    logscale: bool = False
    depth: int | None = None
    error_bound: float | None = None
    mode: str | None = None

    def check(self, volume: Volume, name: str) -> list[str]:
        """A wrong shape or type is an error. Returns a warning for each other wrong flag."""
        layout, settings = volume.layout, volume.settings
        self.hints.check_against(layout, name)
        pairs = {
            COMPRESSOR: (self.compressor, settings.compressor),
            LOGSCALE: (self.logscale or None, settings.logscale),
            DEPTH: (self.depth and min([self.depth, *layout.shape[:1]]), volume.plan.depth),
            MODE: (self.mode if volume.plan.tile_count > 1 else None, "layer"),
            ERROR_BOUND: (self.error_bound, volume.asked[1]),
            HEADER_SIZE: (self.hints.header_size or None, len(layout.prefix)),
        }
        return [
            f"{option} is {given}, but {name} was written with {stored}, and that counts"
            for option, (given, stored) in pairs.items()
            if given is not None and given != stored
        ]

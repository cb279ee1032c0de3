"""The allocator's settings."""

from sz3_split.core.binding.library import call


def keep_freed_memory() -> None:
    """Reuse one tile's buffers for the next, as fresh pages cost a fault each.

    This changes the whole process, so it is for the command line and for workers only.
    """
    call("keep_freed_memory", 48 << 20)

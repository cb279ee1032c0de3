"""What the program that started this process says of it, whichever MPI is loaded."""

import os
from typing import NamedTuple

# The size and the rank. An inner launcher comes before Slurm, whose variables it inherits.
# Hydra's -pmi-port and Cray's PALS state only the size of one node.
_VARIABLES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("MPI_LOCALNRANKS", "PMI_ID"),
    ("PALS_LOCAL_SIZE", "PALS_RANKID"),
    ("JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
_RANKS_WITHOUT_SIZE = ("PALS_RANKID", "PMI_ID", "PMI_RANK", "PMIX_RANK", "ALPS_APP_PE")


class Launch(NamedTuple):
    stated_size: int = 1
    rank: int = 0
    is_launched: bool = False

    @property
    def size(self) -> int:
        """The fewest processes that there can be."""
        return max(self.stated_size, self.rank + 1)

    @property
    def speaks(self) -> bool:
        """Rank 0 speaks for all, unless it cannot know of the others."""
        return self.rank == 0 or self.stated_size == 1


def launch() -> Launch:
    for names in _VARIABLES:
        size, rank = (os.environ.get(name, "") for name in names)
        if size.isdecimal() and rank.isdecimal():
            return Launch(int(size), int(rank), is_launched=True)
    for name in _RANKS_WITHOUT_SIZE:
        if (rank := os.environ.get(name, "")).isdecimal():
            return Launch(1, int(rank), is_launched=True)
    return Launch()

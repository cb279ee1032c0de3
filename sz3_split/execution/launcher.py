"""What the program that started this process says of it, whichever MPI is loaded."""

import os
from typing import NamedTuple

# An inner launcher comes before Slurm, whose variables it inherits.
_VARIABLES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


class Launch(NamedTuple):
    size: int = 1
    rank: int = 0


def launch() -> Launch:
    for names in _VARIABLES:
        values = [os.environ.get(name, "") for name in names]
        if all(value.isdecimal() for value in values):
            return Launch(*map(int, values))
    return Launch()

"""Random writes to parts of a chunked array, for the HDF5 filter and the Zarr codecs."""

import numpy as np
from hypothesis import strategies as st

from support import assert_promises
from support.frames import field_of

SHAPE, CHUNKS = (7, 13, 22), (4, 8, 16)

writes = st.fixed_dictionaries(
    {
        "dtype": st.sampled_from(["f4", "f8", "f2", "i2", "u1", "i8", "c8"]),
        "bound": st.sampled_from([1e-4, 0.03, 0.7, 2.5]),
        "logscale": st.booleans(),
        "fill": st.sampled_from([None, 7]),
        "seed": st.integers(0, 1000),
    }
)


def write_at_random(write, read, dtype, bound, logscale, fill, seed):
    """Boxes with steps, of new values each time. `write` must reach the store before it returns."""
    random = np.random.default_rng(seed)
    wanted = np.full(SHAPE, fill or 0, dtype)
    field = field_of(SHAPE, "c16" if dtype == "c8" else "f8") - (0 if dtype == "u1" else 60)
    history = [wanted.flatten()]
    for _ in range(10):
        ends = (np.sort(random.choice(length + 1, 2, replace=False)) for length in SHAPE)
        box = tuple(slice(*map(int, pair), int(random.integers(1, 3))) for pair in ends)
        wanted[box] = (field[box] * random.uniform(0.5, 1.5)).astype(dtype)
        if wanted.dtype.kind == "f":
            wanted[box][0, 0, 0] = np.nan
        write(box, wanted[box])
        # The range that is promised is that of all that was ever written, so both sides get that.
        history.append(wanted[box].flatten())
        both = (np.concatenate([now.ravel(), *history]) for now in (wanted, read()))
        assert_promises(
            *both, bound, logscale=logscale, fills=[fill] if fill else [], overwritten=True
        )

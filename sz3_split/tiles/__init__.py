"""Takes a job's tiles to the core and back, and judges them for `verify`."""

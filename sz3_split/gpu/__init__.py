"""The GPU back end: HIP sources, compiled at run time, each with its one Python wrapper."""

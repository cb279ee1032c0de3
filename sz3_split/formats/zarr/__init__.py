"""Zarr stores of versions 2 and 3, through zarr-python."""

"""The file format: header, records in tile order, index, and the header again.

docs/format.md specifies it.
"""

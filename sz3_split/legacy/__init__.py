"""Files of the C++ sz3_split. docs/old-files.md describes them."""

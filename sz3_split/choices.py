"""The names of types, error modes and efforts. This imports nothing heavy."""

# Containers, frames and sz3_split.h store these numbers, so none may ever change.
TYPE_CODES = {
    "float32": 0, "float64": 1,
    "int8": 2, "int16": 3, "int32": 4, "int64": 5,
    "uint8": 6, "uint16": 7, "uint32": 8, "uint64": 9,
    "float16": 10, "bfloat16": 11, "complex64": 12, "complex128": 13,
}  # fmt: skip
MODE_CODES = {"abs": 0, "rel": 1, "pwrel": 2, "psnr": 3, "ratio": 4, "size": 5, "detail": 6}
EFFORT_CODES = {"fast": 2, "default": 0, "high": 1}

EFFORTS_BY_CODE = {code: name for name, code in EFFORT_CODES.items()}
TYPES_BY_CODE = {code: name for name, code in TYPE_CODES.items()}
MODES_BY_CODE = {code: name for name, code in MODE_CODES.items()}

TYPE_NAMES = tuple(TYPE_CODES)
# In these the number is a ratio or a size, and the bound is chosen to reach it.
TARGET_MODES = ("ratio", "size")
ERROR_MODES = tuple(mode for mode in MODE_CODES if mode not in TARGET_MODES)
# A bound of this name stands for so much in the mode `detail`.
AUTO, AUTO_SHARE = "auto", 0.1
ENDING = ".szsplit"

"""The names that options accept. This imports nothing heavy, so that `--help` is quick."""

from sz3_split.codec_table import NEWEST

# A container stores positions in TYPE_NAMES and ALL_MODES: only ever append to them.
TYPE_NAMES = (
    *("float32", "float64"),
    *("int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "complex64", "complex128"),
)
COMPRESSORS = tuple(NEWEST)
EFFORTS = ("default", "high")
ENTROPY_CODERS = ("none", "rans")
ERROR_MODES = ("abs", "rel", "pwrel", "psnr")
# In these the number is a ratio or a size, and the bound is chosen to reach it.
TARGET_MODES = ("ratio", "size")
ALL_MODES = (*ERROR_MODES, *TARGET_MODES)
MODES = ("layer", "direct")
DEVICES = ("cpu", "gpu")
BYTE_ORDERS = ("little", "big")
ENDING = ".szsplit"

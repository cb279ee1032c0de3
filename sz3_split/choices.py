"""The names that options accept. This imports nothing, so that `--help` is quick."""

# A container stores positions in the first two lists: only ever append to them.
DATA_TYPES = (
    *("float32", "float64"),
    *("int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
)
COMPRESSORS = ("sz3", "zfp", "spline", "lossless")
ENTROPY_CODERS = ("none", "rans")
ERROR_MODES = ("abs", "rel", "pwrel", "psnr")
MODES = ("layer", "direct")
DEVICES = ("cpu", "gpu")
BYTE_ORDERS = ("little", "big")

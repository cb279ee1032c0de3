"""Imports point down the list of parts, and only intended names are public."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
import sz3py

import sz3_split

PACKAGE = Path(sz3_split.__file__).parent
PARTS = [
    {"__init__", "__main__", "sz3py", "hdf5", "zarr"},
    {"integrations"},
    {"cli"},
    {"api", "frames", "lazy_array", "rans", "views"},
    {"commands", "cache", "indexing"},
    {"passes"},
    {"requests", "execution", "legacy"},
    {"tiles"},
    {"container"},
    {"formats"},
    {"codecs"},
    {"gpu"},
    {"storage"},
    {"core"},
    {"plan", "settings", "report", "rows", "buffers"},
    {"arrays", "options", "results", "errors", "__version__"},
    {"choices", "codec_table"},
]
HEIGHT = {name: -level for level, names in enumerate(PARTS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda p: str(p.relative_to(PACKAGE))
)
def test_imports_point_down(path):
    own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    for package, *rest in imports(path):
        if package == "sz3_split" and rest and rest[0] != own:
            assert HEIGHT[rest[0]] < HEIGHT[own], rest
        if package == "mpi4py":
            assert path.name in ("mpi.py", "mpi_transport.py", "api.py", "running.py")


def test_the_public_names():
    assert [name for name in dir(sz3_split) if name[0] != "_"] == [
        *("Array", "CacheInfo", "DamageError", "DeviceError", "Error", "InterruptedJobError"),
        *("StorageError", "Summary", "TileUse", "UsageError", "Verification"),
        *("compress", "decode", "decompress", "encode", "open", "rans", "repack", "verify"),
    ]
    assert all(getattr(sz3_split, name).__doc__ for name in sz3_split.__all__)
    assert dir(sz3py) == ["compress", "decompress", "safeMPIFinalize"]
    assert dir(sz3_split.rans) == [
        *("Description", "decode", "decode_into", "describe", "encode", "encode_into"),
        *("max_size", "scratch_size"),
    ]


def test_importing_the_package_loads_nothing_heavy():
    program = "import sys, sz3_split; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0

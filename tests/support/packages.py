"""A test that starts an outside program which is not installed skips, and names its package.

With SZ3_SPLIT_REQUIRE_PACKAGES set, as in CI, it fails instead. conftest.py makes this hold for
every process that a test starts.
"""

import os
import re
import shutil

import pytest

# Debian's packages, and the programs of each that tests start.
PACKAGES = {
    "cdo": "cdo",
    "cmake": "cmake",
    "fitsverify": "fitsverify",
    "g++-aarch64-linux-gnu": "aarch64-linux-gnu-gcc",
    "gdal-bin": "gdal_translate gdaladdo gdalinfo gdallocationinfo gdalwarp",
    "gfortran": "gfortran",
    "hdf5-tools": "h5copy h5diff h5dump h5ls h5repack",
    "libcfitsio-bin": "fpack funpack",
    "libnetcdff-dev": "nf-config",
    "nco": "ncap2 ncatted ncdiff ncea ncecat ncks ncpdq ncra ncrcat ncrename ncwa",
    "netcdf-bin": "nccopy ncdump ncgen",
    "openmpi-bin": "mpirun.openmpi",
    "openssl": "openssl",
    "pkg-config": "pkg-config",
    "qemu-user": "qemu-aarch64",
    "slurm-client": "sbatch",
}
PACKAGE_OF = {program: package for package in PACKAGES for program in PACKAGES[package].split()}


def lacks(what, package):
    stop = pytest.fail if os.environ.get("SZ3_SPLIT_REQUIRE_PACKAGES") else pytest.skip
    stop(f"needs {what}, from Debian's package {package}")


def skipped_for_packages(reports):
    """The tests' ids, without the group that xdist appends."""
    return [
        re.sub(r"@[^]]*$", "", report.nodeid)
        for report in reports
        if "from Debian's package" in str(report.longrepr)
    ]


def require_programs_in(command):
    """`command` is what Popen takes. In a shell's script, any word may name a program."""
    words = [str(word) for word in command] if isinstance(command, list | tuple) else [str(command)]
    is_script = isinstance(command, str) or "-c" in words or "-ec" in words
    names = re.split(r"[\s;|&()\"']+", " ".join(words)) if is_script else words[:1]
    for name in names:
        if name in PACKAGE_OF and not shutil.which(name):
            lacks(name, PACKAGE_OF[name])

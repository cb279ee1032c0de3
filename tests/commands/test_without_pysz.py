"""Where pysz has no wheel, as on Arm, SZ3 is refused with advice and all else works."""

import json
import sys

import sz3_split
from sz3_split.commands.info import describe

from support import COMPRESS, RAW, listing
from support.programs import attempt

HIDING = "import sys; sys.modules[{!r}] = None; from sz3_split.cli import main; main()"


def without(module, *arguments):
    return attempt(sys.executable, "-c", HIDING.format(module), *arguments)


def without_pysz(*arguments):
    return without("pysz", *arguments)


def test_only_zfp_is_refused_without_zfpy(volume):
    done = without("zfpy", *COMPRESS, "--compressor", "zfp", "-o", "out")
    assert done.stderr.startswith("sz3_split: error: ZFP needs zfpy")
    assert without("zfpy", *COMPRESS, "-o", "out", "--verify").returncode == 0


def test_only_sz3_is_refused(volume):
    sz3_split.compress(volume, "sz3.szsplit", error_bound=0.01, compressor="sz3")
    for arguments in ((*COMPRESS, "--compressor", "sz3"), ("decompress", "-i", "sz3.szsplit")):
        done = without_pysz(*arguments, "-o", "out")
        assert done.returncode == 1
        assert done.stderr.startswith("sz3_split: error: SZ3 needs pysz")
        assert listing() == ["in.f32", "sz3.szsplit"]
    assert without_pysz("info", "-i", "sz3.szsplit").returncode == 0
    assert without_pysz(*COMPRESS, "-o", "out", "--verify").returncode == 0
    assert describe("out")["compressor"] == "spline"


def test_estimate_tries_the_codecs_that_are_installed(volume):
    done = without_pysz("estimate", *RAW, "-e", 0.01, "--json")
    assert [row["compressor"] for row in json.loads(done.stdout)] == ["zfp", *["spline"] * 3]

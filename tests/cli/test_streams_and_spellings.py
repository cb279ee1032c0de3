"""Closed standard streams, and the ways in which people spell options."""

import os
import shlex

import pytest

import sz3_split
from sz3_split import cli

from support import COMPRESS, harness, listing, smooth


def in_shell(redirection, *arguments):
    line = f"{shlex.join(harness.command(*arguments))} {redirection}"
    return harness.finish(harness.start(["sh", "-c", line]))


@pytest.mark.parametrize("redirection", [">&-", "<&- >&- 2>&-"])
def test_closed_streams_leave_the_jobs_own_status(volume, redirection):
    done = in_shell(redirection, *COMPRESS, "-o", "c")
    assert (done.returncode, done.stderr) == (0, "")
    assert sz3_split.verify("c", volume)


def test_data_for_a_closed_stream_is_an_error(volume):
    done = in_shell(">&-", *COMPRESS, "-o", "-")
    assert done.returncode == 1
    assert "cannot write standard output" in done.stderr


def test_a_closed_pipe_for_the_summary_leaves_the_jobs_own_status(volume):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        # The name earns a warning, for standard error.
        assert harness.run(*COMPRESS, "-o", "c.nc", stdout=pipe, stderr=pipe).returncode == 0
    assert sz3_split.verify("c.nc", volume)


def test_words_in_capitals_numpys_type_names_and_spaced_dimensions():
    smooth((8, 16, 16), "u2").tofile("in")
    line = "compress -i in -o c -e .1 --compressor SZ3 --error-mode REL --data_type u2"
    assert cli.run([*line.split(), "-d", "16", "x", "16", "x", "8"]) == 0
    with sz3_split.open("c") as array:
        assert (array.shape, array.dtype) == ((8, 16, 16), "uint16")


@pytest.mark.parametrize(
    "keywords",
    [{"error_bound": 10**400}, {"error_bound": 10**5000}, {"fill_value": 10**5000}, {"dataset": 5}],
    ids=["large bound", "huge bound", "huge fill value", "dataset"],
)
def test_an_odd_argument_gives_a_short_error_of_ours(keywords):
    with pytest.raises(sz3_split.UsageError, match=r"^.{,150}$"):
        sz3_split.compress(smooth((9, 9)), "c", **{"error_bound": 1} | keywords)
    assert not listing()


def test_a_float_in_a_region_gives_an_error_of_ours():
    sz3_split.compress(smooth((9, 9)), "c", error_bound=1)
    with pytest.raises(sz3_split.UsageError, match="whole numbers"):
        sz3_split.decompress("c", region=[slice(0, 4.5), slice(None)])

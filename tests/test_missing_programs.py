"""A test that lacks an outside program skips, but not in CI."""

import subprocess

import pytest

from support import programs

WAYS = [
    lambda: programs.output_of("ncks", "--version"),
    lambda: subprocess.run(["ncks", "--version"], check=True),
    lambda: programs.output_of("/bin/sh", "-ec", "true; version=$(ncks --version)"),
]


@pytest.mark.parametrize("start", WAYS)
@pytest.mark.parametrize(("required", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_the_package_is_named(monkeypatch, folder, start, required, outcome):
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("SZ3_SPLIT_REQUIRE_PACKAGES", required)
    with pytest.raises(outcome.Exception, match="needs ncks, from Debian's package nco"):
        start()

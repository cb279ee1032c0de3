"""`estimate` and its rules before a job, and the evidence of `verify` after it."""

import json
import os
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import h5py
import ml_dtypes
import netCDF4
import numpy as np
import pytest

import sz3_split
import sz3_split.hdf5
from sz3_split import cli
from sz3_split.views import plot

from support import read, smooth
from support.differences import with_land
from support.planes import HUMIDITY, errors_of

ODD_NAME = 'x<b>&"y" #1'


@pytest.fixture
def archive():
    os.mkdir("archive")
    for step in range(5):
        with netCDF4.Dataset(f"archive/run.{step}.nc", "w") as file:
            for name, length in zip(("lev", "lat", "lon"), HUMIDITY.shape, strict=True):
                file.createDimension(name, length)
            file.createVariable("lat", "f8", ["lat"])[:] = np.linspace(-90, 90, 40)
            fields = {"Q": HUMIDITY * (1 + step), ODD_NAME: smooth(HUMIDITY.shape, seed=step)}
            for name, values in fields.items():
                file.createVariable(name, "f4", ["lev", "lat", "lon"])[:] = values
                file[name].units = "<script>$x_$"


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        assert cli.run([*words]) == status
        out, errors = capsys.readouterr()
        return errors if status else json.loads(out) if "--json" in words else out

    return run


def containers(folder):
    return {name: read(f"{folder}/{name}") for name in os.listdir(folder)}


def test_an_estimate_foretells_each_variable(archive, run):
    found = run("estimate", "archive", "--var", "Q:rel=1e-3", "-e", "auto", "--json")
    rows = {row["name"]: row for row in found["variables"]}
    done = run("compress", "archive", "--var", "Q:rel=1e-3", "-e", "auto", "--json")
    assert (found["files"], found["sampled_files"]) == (5, 3)
    assert found["compressed_bytes"] == pytest.approx(done["compressed_bytes"], rel=0.03)
    assert [
        (rows[name]["rule"], rows[name]["reason"]) for name in ("/Q", f"/{ODD_NAME}", "/lat")
    ] == [
        ("rel=0.001", "is named"),
        ("auto", "is a field"),
        ("", "is a coordinate or describes one"),
    ]
    assert rows["/Q"]["spread_error"] > 1 > 0.1 > rows[f"/{ODD_NAME}"]["gradient_error"] > 0
    assert "-> " in run("estimate", "archive/run.0.nc", "-e", "auto").splitlines()[-1]
    assert "give --dataset" in run("estimate", "archive", "-e", "0.1", "0.2", status=2)


@pytest.mark.parametrize("command", ["compress", "repack"])
def test_written_rules_give_the_same_files(archive, run, command):
    asked = ["--var", "Q:pwrel=0.01,keep=0", "-e", "auto"]
    run("estimate", "archive", *asked, "--write-rules", "rules.toml")
    assert tomllib.loads(Path("rules.toml").read_text())[f"/{ODD_NAME}"] == "auto"
    assert "--force" in run("estimate", "archive", *asked, "--write-rules", "rules.toml", status=2)
    one = run(command, "archive", *asked, "-o", "one", "--json")
    other = run(command, "archive", "--rules", "rules.toml", "-o", "other", "--json")
    assert (one["arrays"], other["warnings"]) == (other["arrays"], [])
    assert command == "repack" or containers("one") == containers("other")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_rules_read_alike_from_any_editor(archive, run, encoding, newline):
    Path("rules.toml").write_text(
        "# é\n\n\tQ = ' Auto '  # why\n\"x*\"='abs=1D-2'", encoding, newline=newline
    )
    rows = run("estimate", "archive/run.0.nc", "--rules", "rules.toml", "--json")["variables"]
    assert [row["rule"] for row in rows[:2]] == ["auto", "abs=0.01"]


@pytest.mark.parametrize(
    "line",
    [
        "T = auto",
        "T = 0.01",
        "T = “auto”",
        'T = "abs=-1"',
        'T = "abz=1"',
        'Q = "auto"',
        "[T]",
        'none = "auto"',
    ],
)
def test_a_mistake_is_named_by_its_line(archive, run, line):
    Path("rules.toml").write_text(f'# Rules\nQ = "auto"\n{line}\n')
    assert "line 3 of rules.toml" in run("compress", "archive", "--rules", "rules.toml", status=2)


@pytest.mark.parametrize("tile", [None, (4, 16, 40)])
def test_the_worst_plane_is_that_of_numpy(tile):
    values = with_land(HUMIDITY)
    sz3_split.compress(values, "a.szsplit", error_bound=1e-8, tile=tile)
    decoded, found = (
        sz3_split.decompress("a.szsplit"),
        sz3_split.verify("a.szsplit", values, threads=2),
    )
    spread, gradient, mean = np.array(list(map(errors_of, values, decoded))).T
    assert found.planes.worst_plane == (spread.argmax(), None, None)
    assert found.planes.spread_by_level == pytest.approx(spread)
    assert found.planes.mean_error == pytest.approx(mean.max())
    # Neighbours in different tiles are left out.
    assert found.planes.gradient_error == pytest.approx(gradient.max(), rel=0.2 if tile else 1e-6)
    assert found.max_shift == np.nanmax(decoded) - np.nanmax(values)
    assert found.min_shift == np.nanmin(decoded) - np.nanmin(values)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("command", ["compress", "repack"])
def test_a_report_on_a_folder(archive, run, command):
    run(command, "archive", "--var", "Q:rel=1e-3", "-e", "auto", "-o", "small")
    found = run("verify", "small", "--original", "archive", "--report", "page.html", "--json")
    rows = [(row["name"], row["error_bound"] > 0, row["bound_holds"]) for row in found["variables"]]
    assert rows[:2] == [("/Q", True, True), (f"/{ODD_NAME}", True, True)]
    with netCDF4.Dataset("archive/run.0.nc") as file:
        others = [name for name in file.variables if name not in ("Q", ODD_NAME)]
    assert others
    assert sorted(rows[2:]) == sorted((f"/{name}", False, True) for name in others)
    assert found["variables"][0]["tiles"] == 5
    page = Page("page.html")
    assert (page.tags.count("img"), page.texts.count(f"/{ODD_NAME}")) == (2, 2)
    assert page.texts.index("/Q") < page.texts.index(f"/{ODD_NAME}")
    assert not {"b", "script"} & set(page.tags)
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)


@pytest.mark.parametrize(
    "rule", ["auto", "abs=1e-6", "rel=1e-3", "pwrel=0.01", "ratio=9", "lossless"]
)
def test_a_repacked_file_is_held_to_what_it_records(archive, rule, run):
    run("repack", "archive/run.0.nc", "--var", f"Q:{rule}", "-o", "small.nc")
    assert sz3_split.verify("small.nc", "archive/run.0.nc")
    with h5py.File("archive/run.0.nc", "r+") as file:
        file["Q"][5, 7, 7] *= 1.3
    assert sz3_split.verify("small.nc", "archive/run.0.nc").violations == 1
    with h5py.File("archive/run.0.nc", "r+") as file:
        file["lat"][3] = 0
    assert "the copy differs in" in sz3_split.verify("small.nc", "archive/run.0.nc").warnings[0]


@pytest.mark.parametrize("path", ["archive", "archive/run.0.nc"])
def test_an_original_is_no_copy_of_itself(archive, path):
    os.symlink("archive", "link")
    with pytest.raises(sz3_split.Error, match="the original itself"):
        sz3_split.verify(path.replace("archive", "link"), path)


def test_one_array_has_a_report_and_plot_shows_its_worst_plane(run, monkeypatch):
    np.save("q.npy", HUMIDITY)
    run("compress", "q.npy", "-e", "1e-8")
    (level, *_), titles = sz3_split.verify("q.npy.szsplit", "q.npy").planes.worst_plane, []
    monkeypatch.setattr(
        plot, "rendered", lambda figure, _: titles.append(figure.get_suptitle()) or b""
    )
    run("plot", "q.npy.szsplit", "--original", "q.npy")
    assert titles[0].endswith(f"region 0:70 0:40 {level}:{level + 1}")
    assert level != 3
    run("verify", "q.npy.szsplit", "--original", "q.npy", "--report", "page.html")
    assert Page("page.html").tags.count("img") == 1


def test_a_name_that_looks_like_a_pattern_keeps_to_its_own_rule(run):
    with h5py.File("in.h5", "w") as file:
        file["u[x]"] = file["ux"] = smooth((64, 64))
    asked = ["--var", "ux:abs=0.001", "--var", "u[x]:abs=0.5"]
    run("estimate", "in.h5", *asked, "--write-rules", "rules.toml")
    run("compress", "in.h5", "-o", "asked", *asked)
    run("compress", "in.h5", "-o", "written", "--rules", "rules.toml")
    assert read("written") == read("asked")
    run("repack", "in.h5", "-o", "out.h5", *asked)
    rows = sz3_split.verify("out.h5", "in.h5").variables
    assert {row.name: round(row.error_bound, 9) for row in rows} == {"/ux": 0.001, "/u[x]": 0.5}


def test_a_repacked_chunk_of_five_axes_that_lacks_its_far_ends_verifies():
    with h5py.File("in.h5", "w") as file:
        file["v"] = np.random.default_rng(0).normal(10, size=(4, 5, 3, 40, 40)).astype("f4")
    sz3_split.repack("in.h5", "out.h5", error_bound="auto", tile=(2, 3, 3, 40, 40), verify=True)
    assert sz3_split.verify("out.h5", "in.h5")


def test_an_estimate_takes_the_type_beside_rules(run):
    np.save("in.npy", smooth((64, 64)).astype(ml_dtypes.bfloat16))
    assert "data" in run("estimate", "in.npy", "--data_type", "bfloat16", "--var", "data:abs=0.1")


@pytest.mark.parametrize("marker", [-99900, 1e30])
@pytest.mark.parametrize("tile", [(2, 90, 80), (2, 30, 80)])
def test_an_undeclared_marker_does_not_flatter_the_evidence(marker, tile):
    values = smooth((2, 90, 80))
    values[:, :40] = marker
    found = []
    for declared in ({}, {"fill_value": marker}):
        sz3_split.compress(values, "c", error_bound=0.5, tile=tile, **declared)
        planes = sz3_split.verify("c", values).planes
        found.append((planes.spread_error, planes.gradient_error))
    assert found[0] == pytest.approx(found[1], rel=0.1)


def test_verify_counts_a_folders_files_and_knows_a_restored_one(archive, run):
    run("compress", "archive", "-e", "auto", "-o", "small")
    assert " in 5 files match" in run("verify", "small")
    run("decompress", "small/run.0.nc.szsplit", "-o", "back.nc")
    said = run("verify", "back.nc", "--original", "archive/run.0.nc", status=1)
    assert "verify its container" in said


def test_info_lists_the_bounds(run):
    sz3_split.compress(HUMIDITY, "a.szsplit", error_bound="auto")
    with sz3_split.open("a.szsplit") as stored:
        assert run("info", "a.szsplit", "--bounds", "--json")["bounds"] == stored.bounds.tolist()
        assert f": : 5  {stored.bounds[5, 0, 0]:.6g}" in run("info", "a.szsplit", "--bounds")

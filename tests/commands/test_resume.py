"""An interrupted run goes on to the bytes of an unbroken one, trusting nothing unchecked."""

import errno
import fcntl
import glob
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import sz3_split

from support import COMPRESS, flip, harness, interrupted, listing, read, refusal, smooth

RAW = {"shape": (38, 60, 70), "error_bound": 0.01, "depth": 4}


@pytest.fixture
def unbroken(volume):
    sz3_split.compress("in.f32", "unbroken", **RAW)
    return read("unbroken")


@pytest.fixture(params=["compress", "decompress"])
def job(request, unbroken):
    """A function that writes "out", and what it should write."""
    if request.param == "compress":
        return lambda **more: sz3_split.compress("in.f32", "out", **RAW, **more), unbroken
    wanted = sz3_split.decompress("unbroken").tobytes()
    return lambda **more: sz3_split.decompress("unbroken", "out", **more), wanted


HARM = {
    "none": lambda partial: None,
    "flipped output": lambda partial: flip(partial, 1000),
    "cut output": lambda partial: os.truncate(partial, 5000),
    "grown output": lambda partial: os.truncate(partial, 5_000_000),
    "flipped start": lambda partial: flip(partial, 0),
    "no output": os.unlink,
    "no journal": lambda partial: [os.unlink("out.resume"), os.unlink(partial)],
    "torn journal": lambda partial: os.truncate("out.resume", os.path.getsize("out.resume") - 7),
    "flipped journal": lambda partial: flip("out.resume", os.path.getsize("out.resume") - 100),
}


@pytest.mark.parametrize("harm", HARM)
def test_resume_ends_with_the_same_bytes(job, harm):
    function, wanted = job
    HARM[harm](interrupted(function, after=5))
    function(resume=True)
    assert read("out") == wanted
    assert listing() == ["in.f32", "out", "unbroken"]


def test_resume_redoes_little_and_survives_many_interruptions(job):
    function, wanted = job
    for after in (1, 4, 7, 10):
        interrupted(function, after=after, resume=True)
    assert function(resume=True).resumed_tiles >= 7
    assert read("out") == wanted


def test_without_the_flag_a_run_starts_again_and_clears_up(job):
    function, wanted = job
    interrupted(function, after=5)
    summary = function()
    assert (summary.resumed_tiles, read("out")) == (0, wanted)
    assert "thrown away" in summary.notes[-1]
    assert listing() == ["in.f32", "out", "unbroken"]


@pytest.mark.parametrize(
    "change",
    [
        {"error_bound": 0.02},
        {"depth": 8},
        {"compressor": "zfp"},
        {"error_mode": "rel"},
        {"fill_value": 1},
    ],
)
def test_other_settings_are_refused_and_nothing_is_lost(unbroken, change):
    interrupted(sz3_split.compress, "in.f32", "out", after=5, **RAW)
    with pytest.raises(
        sz3_split.UsageError, match=r"settings changed.*had error_bound=0\.01, .*depth=4;"
    ):
        sz3_split.compress("in.f32", "out", resume=True, **(RAW | change))
    assert sz3_split.compress("in.f32", "out", resume=True, **RAW).resumed_tiles > 0


@pytest.mark.parametrize(("offset", "hide"), [(600_000, False), (1, True)])
def test_a_changed_input_is_refused_even_with_its_old_time(unbroken, offset, hide):
    interrupted(sz3_split.compress, "in.f32", "out", after=5, **RAW)
    before = os.stat("in.f32")
    flip("in.f32", offset)
    os.utime("in.f32", ns=(before.st_atime_ns, before.st_mtime_ns + (not hide)))
    with pytest.raises(sz3_split.UsageError, match="the input changed"):
        sz3_split.compress("in.f32", "out", resume=True, **RAW)


def test_another_container_or_region_is_refused(unbroken, volume):
    interrupted(sz3_split.decompress, "unbroken", "out", after=5)
    with pytest.raises(sz3_split.UsageError, match="changed"):
        sz3_split.decompress("unbroken", "out", resume=True, region=np.s_[:, :, 1:])
    sz3_split.compress(volume + 1, "unbroken", error_bound=0.01, depth=4)
    with pytest.raises(sz3_split.UsageError, match="changed"):
        sz3_split.decompress("unbroken", "out", resume=True)


@pytest.mark.parametrize("name", ["out.npy", "out.h5"])
def test_other_formats_resume(unbroken, name):
    sz3_split.decompress("unbroken", f"whole.{name}")
    interrupted(sz3_split.decompress, "unbroken", name, after=7)
    assert sz3_split.decompress("unbroken", name, resume=True).resumed_tiles > 0
    assert read(name) == read(f"whole.{name}")


def test_a_refusals_own_advice_can_be_followed_with_resume(volume, unbroken):
    with pytest.raises(sz3_split.UsageError, match="give `error_bound`"):
        sz3_split.compress(volume, "out", ratio=1e6, resume=True)
    sz3_split.compress(volume, "out", error_bound=1, resume=True)

    os.unlink("out")
    flip("unbroken", len(unbroken) - 500)
    with pytest.raises(sz3_split.DamageError, match="salvage=True"):
        sz3_split.decompress("unbroken", "out", resume=True)
    assert len(sz3_split.decompress("unbroken", "out", resume=True, salvage=True).lost) == 1


def test_a_change_of_status_alone_keeps_the_work(unbroken):
    with pytest.raises(sz3_split.InterruptedJobError, match="status"):
        sz3_split.compress("in.f32", "out", progress=lambda *_: os.chmod("in.f32", 0o600), **RAW)
    assert sz3_split.compress("in.f32", "out", resume=True, **RAW).resumed_tiles == 10
    assert read("out") == unbroken


def test_a_full_disk_keeps_the_work_of_a_run_with_resume(unbroken, faults):
    env = faults(path=".partial", full_at=len(unbroken) // 2)
    assert "No space" in refusal(*COMPRESS, "-o", "out", "--resume", env=env)
    assert harness.succeed(*COMPRESS, "-o", "out", "--resume")["resumed_tiles"] >= 4
    assert read("out") == unbroken


def partial_size():
    return sum(map(os.path.getsize, glob.glob("*.partial")))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    ("ranks", "threads"),
    [
        (0, 1),
        pytest.param(0, 2, marks=pytest.mark.slow),
        pytest.param(4, 2, marks=[pytest.mark.mpi, pytest.mark.slow]),
    ],
)
def test_signals_stop_all_and_another_team_goes_on(unbroken, faults, number, ranks, threads):
    words = harness.command(*COMPRESS, "-o", "out", "-t", threads, ranks=ranks)
    delays = faults(path=os.getcwd(), read_delay=250_000, delay_size=4096, hold="sync")
    process = harness.start(words, delays)
    harness.wait_until(lambda: partial_size() > 0.4 * len(unbroken), "four tiles")
    harness.send(harness.ranks_of(process).values() if ranks else [process.pid], number)
    harness.release()
    done = harness.finish(process)
    assert done.returncode != 0
    if number != signal.SIGKILL:
        assert (
            done.stderr.count(f"stopped by {number.name}; run the same command with --resume") == 1
        )
    assert not os.path.exists("out")
    summary = harness.succeed(*COMPRESS, "-o", "out", "--resume", ranks=ranks // 2)
    assert summary["resumed_tiles"] >= 2
    assert read("out") == unbroken


@pytest.mark.parametrize("locks", [{}, {"no_locks": 1}])
def test_two_runs_at_one_output_never_mix(volume, faults, locks):
    smooth(volume.shape, seed=1).tofile("other.f32")
    env = faults(path=os.getcwd(), read_delay=100_000, delay_size=4096, hold="sync", **locks)
    first = harness.start(harness.command(*COMPRESS, "-o", "out"), env)
    harness.wait_until(lambda: harness.journal_length("out"), "the first tile")
    harness.send([first.pid], signal.SIGSTOP)
    other = ["other.f32" if word == "in.f32" else word for word in COMPRESS]
    second = harness.run(*other, "-o", "out", env=faults(**locks))
    harness.release()
    harness.send([first.pid], signal.SIGCONT)
    assert sorted([bool(harness.finish(first).returncode), bool(second.returncode)]) == [
        False,
        True,
    ]
    assert locks or "another run is writing out" in second.stderr
    assert sz3_split.verify("out", "other.f32" if locks else "in.f32").bound_holds


def test_a_folder_that_cannot_be_listed_is_no_reason_to_start_again(job, monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    function, _ = job
    interrupted(function, after=5)
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        with pytest.raises(sz3_split.StorageError, match="look for the interrupted run"):
            function(resume=True)
    assert function(resume=True).resumed_tiles > 0


@pytest.mark.parametrize("resume", [True, False])
def test_without_locks_a_displaced_run_cannot_finish_and_spoils_nothing(job, monkeypatch, resume):
    function, wanted = job
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    rivals = []

    def progress(activity, done, total):
        if done >= 5 and not rivals:
            rivals.append(interrupted(function, after=5, resume=resume))

    with pytest.raises(sz3_split.StorageError):
        function(progress=progress)
    assert not os.path.exists("out")
    assert function(resume=True).resumed_tiles > 0
    assert (listing(), read("out")) == (["in.f32", "out", "unbroken"], wanted)


@pytest.mark.mpi
def test_a_signal_stops_rank_0_while_it_works_alone(volume, faults):
    sz3_split.compress(volume.ravel(), "wreck", error_bound=0.01, depth=160)
    words = harness.command("decompress", "-i", "wreck", "-o", "out", "--salvage", ranks=2)
    # The search for its 998 records would take many minutes.
    process = harness.start(words, faults(path="wreck", read_delay=300_000))
    harness.wait_until(lambda: harness.has_open(process, 0, "wreck"), "the search")
    harness.send(harness.ranks_of(process).values(), signal.SIGTERM)
    assert harness.finish(process).stderr.count("stopped by SIGTERM") == 1


@pytest.mark.parametrize("harm", [lambda: flip("in.f32", 5), lambda: os.truncate("in.f32", 999)])
def test_an_input_that_changes_mid_run_is_refused(volume, harm):
    def progress(activity, done, total):
        if done == 2:
            harm()

    Path("out").write_text("earlier")
    with pytest.raises(sz3_split.StorageError, match="while it was being read"):
        sz3_split.compress("in.f32", "out", progress=progress, force=True, **RAW)
    assert (listing(), read("out")) == (["in.f32", "out"], b"earlier")


def test_the_work_on_an_array_is_kept_only_with_resume(volume):
    def progress(activity, done, total):
        if done >= 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sz3_split.compress(volume, "c", error_bound=0.01, depth=4, progress=progress)
    assert listing() == ["in.f32"]
    keywords = {"error_bound": 0.01, "depth": 4, "resume": True}
    interrupted(sz3_split.compress, volume, "c", after=4, **keywords)
    assert sz3_split.compress(volume, "c", **keywords).resumed_tiles

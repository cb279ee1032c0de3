"""Compiles and runs C and Fortran programs, and HDF5's tools, as a user of the library would."""

import functools
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from support import harness

ROOT = Path(__file__).parents[2]


def attempt(*words, **variables):
    return harness.finish(harness.start(words, variables), patience=1200)


def output_of(*words, **variables):
    done = attempt(*words, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def config(*arguments):
    return output_of(harness.PROGRAM, "config", *arguments).strip()


def with_plugin():
    return {"HDF5_PLUGIN_PATH": config("--plugin-path")}


def examples(page, language):
    """The blocks of a page of the manual that are fenced as this language."""
    return re.findall(f"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@dataclass
class Library:
    """One build of the C library, and the way to compile for it and to run the result."""

    flags: list[str]
    folder: Path
    compiler: str = "cc"
    emulator: list[str] = field(default_factory=list)

    def compile(self, source, *more):
        program = self.folder / Path(source).stem
        strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
        output_of(self.compiler, *strict, source, "-o", program, *self.flags, *more, "-lm")
        return program

    def run(self, *words, **variables):
        return output_of(*self.emulator, *words, **variables)


def in_wheel(folder):
    return Library(shlex.split(config("--cflags", "--libs")), folder)

"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from support import harness, programs, write_sample_volume

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Examples that need a cluster, a GPU or an install are fenced as bash or py instead.
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


def examples(page, language):
    return "\n".join(programs.examples(page, language))


@pytest.mark.parametrize(
    ("page", "language"),
    [
        (page.name, language)
        for page in PAGES
        for language in INTERPRETERS
        if examples(page, language)
    ],
)
def test_examples(page, language):
    write_sample_volume("temperature.f32", (96, 128, 128))
    shutil.copy(ROOT / "tests/legacy/files/layer_d4.szsplit", "old.szsplit")
    (path,) = (path for path in PAGES if path.name == page)
    done = harness.finish(harness.start([*INTERPRETERS[language], examples(path, language)]))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]

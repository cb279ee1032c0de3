"""Writes what `verify` has found as one page that needs no other file."""

import base64
import datetime
import html
import os
from collections.abc import Iterator, Sequence

from sz3_split import __version__
from sz3_split.choices import ENDING
from sz3_split.errors import counted
from sz3_split.results import Verification
from sz3_split.storage.destination import Writing, written_whole
from sz3_split.views.figures import format_of, new_figure, rendered
from sz3_split.views.plot import worst_plane_figure

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; }
body { max-width: 78em; margin: 2em auto; padding: 0 1em; }
h1, h2, td:first-child { overflow-wrap: anywhere; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { border-bottom: 1px solid #ccc; padding: .25em .7em; text-align: left; }
td + td { white-space: nowrap; }
td:first-child { min-width: 7em; }
table { font-size: 90%; }
img { max-width: 100%; }
section { break-inside: avoid; }
dt { font-weight: 600; }
.holds { color: #14632a; } .broken { color: #b00020; }
.signature { margin: 3em 0; }
"""
_TERMS = {
    "PSNR": "Against the whole range. An undeclared marker such as -9999 raises it, but does not "
    "count in the next three.",
    "error / spread": "The RMS error of the worst plane, over that plane's own standard deviation.",
    "gradients": "The RMS error of the differences between neighbours over their own RMS, in the "
    "plane where that is largest.",
    "mean": "How far a plane's mean has moved at most, over its mean magnitude.",
    "least, greatest": "How far the array's extremes have moved. Like the largest error, they "
    "are in stored units.",
}


def check_page(dst: str, *, force: bool) -> None:
    """Finds what would keep the page from being written, before the long work."""
    format_of(dst, ("html",), "--report")
    new_figure(1, 1)
    Writing(force).require_free(dst)


def write_page(
    dst: str,
    src: str,
    original: str,
    found: Verification,
    table: Sequence[Sequence[str]],
    *,
    force: bool,
) -> None:
    """The table has a head, and a row for each of the variables."""
    text = "\n".join(_parts(src, original, found, table))
    with written_whole(dst, [src, original], Writing(force)) as page:
        page.write(text.encode(errors="backslashreplace"))


def _table(
    head: Sequence[str], rows: Sequence[tuple[int, tuple[Verification, Sequence[str]]]]
) -> Iterator[str]:
    yield "<table><tr>" + "".join(f"<th>{html.escape(cell)}</th>" for cell in head) + "</tr>"
    for number, (row, cells) in rows:
        name, *others = map(html.escape, cells[: len(head)])
        link = f'<a href="#v{number}">{name}</a>' if row.planes else name
        yield "<tr>" + "".join(f"<td>{cell}</td>" for cell in (link, *others)) + "</tr>"
    yield "</table>"


def _parts(
    src: str, original: str, found: Verification, table: Sequence[Sequence[str]]
) -> Iterator[str]:
    title = html.escape(f"{src} against {original}")
    yield f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
    yield f"<style>{_STYLE}</style><h1>{title}</h1>"
    verdict = "Every promise holds" if found else "A promise is broken"
    yield f'<p class="{"holds" if found else "broken"}"><strong>{verdict}.</strong>'
    yield f"Every value of {counted(found.tiles, 'tile')} was compared with the original,"
    yield f"by sz3_split {__version__} on {datetime.date.today()}.</p>"
    yield from (f'<p class="broken">{html.escape(warning)}</p>' for warning in found.warnings)
    rows = list(enumerate(zip(found.variables, table[1:], strict=True)))
    # A file may have hundreds of exact variables, which would hide the pictures.
    plain = {number for number, (row, _) in rows if row and not row.planes}
    yield from _table(table[0], [one for one in rows if one[0] not in plain])
    yield "<dl>"
    yield from (f"<dt>{term}</dt><dd>{meaning}</dd>" for term, meaning in _TERMS.items())
    yield "</dl>"
    for number, row in enumerate(found.variables):
        if not row.planes:
            continue
        file, name = row.planes.file, html.escape(row.name)
        pair = (
            (os.path.join(src, file), os.path.join(original, file.removesuffix(ENDING)))
            if file
            else (src, original)
        )
        picture = base64.b64encode(rendered(worst_plane_figure(*pair, row), "png")).decode()
        yield f'<section id="v{number}"><h2>{name}</h2>'
        yield f'<img alt="The worst plane of {name}"'
        yield f'src="data:image/png;base64,{picture}"></section>'
    if plain:
        yield "<h2>Exact variables</h2>"
        yield from _table(table[0][:3], [one for one in rows if one[0] in plain])
    yield f'<p class="signature">Accepted by {"_" * 32} on {"_" * 14}</p></html>'

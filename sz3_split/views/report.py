"""One self-contained page about a run: what limited it, its timeline, time by state and memory."""

import base64
import html
import os
import textwrap
from typing import Any

import numpy as np

from sz3_split.arrays import Array
from sz3_split.storage.destination import Writing, written_whole
from sz3_split.views.diagnosis import diagnose
from sz3_split.views.figures import format_of, new_figure, rendered
from sz3_split.views.runs import SHOWN_FIRST, Run, read_run

# From Okabe and Ito's set, which the colour-blind can tell apart.
_COLOURS = {
    "compute": "#009E73",
    "write": "#D55E00",
    "read": "#0072B2",
    "exchange": "#F0E442",
    "wait": "#DDDDDD",
}
_COLUMNS = 1200
_MOST_LABELS = 32

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; }}
main {{ max-width: 1400px; margin: 2em auto; padding: 0 1em; }}
p {{ max-width: 60em; }}
img {{ max-width: 100%; }}
th, td {{ padding: 0.1em 1.5em 0.1em 0; text-align: right; }}
</style>
</head>
<body>
<main>
<h1>{title}</h1>
{sentences}
<img alt="Timeline, time by state, and memory" src="data:image/png;base64,{image}">
<h2>Time by state</h2>
<p>Added up over all rows. Reading and writing overlap the other states.</p>
<table>
<tr><th>state</th><th>seconds</th><th>MB</th></tr>
{rows}
</table>
</main>
</body>
</html>
"""


def report(src: str, dst: str, *, force: bool = False) -> list[str]:
    """Returns the diagnosis."""
    format = format_of(dst, ("html", "png"))
    run = read_run(src)
    sentences = diagnose(run)
    image = _draw(run, sentences if format == "png" else [])
    with written_whole(dst, [src], Writing(force)) as file:
        file.write(
            image if format == "png" else _page(run, os.path.basename(src), sentences, image)
        )
    return sentences


def _page(run: Run, name: str, sentences: list[str], image: bytes) -> bytes:
    totals = ((state, run.in_state(state)) for state in SHOWN_FIRST)
    page = _PAGE.format(
        title=html.escape(f"sz3_split: {name}"),
        sentences="\n".join(f"<p>{html.escape(sentence)}</p>" for sentence in sentences),
        image=base64.b64encode(image).decode(),
        rows="\n".join(
            f"<tr><td>{state}</td><td>{spans['seconds'].sum():.2f}</td>"
            f"<td>{spans['bytes'].sum() / 1e6:,.0f}</td></tr>"
            for state, spans in totals
        ),
    )
    return page.encode(errors="replace")


def _draw(run: Run, sentences: list[str]) -> bytes:
    rows = len(run.members)
    # At least three pixels a row, up to 512 rows.
    height = float(np.clip(0.3 * rows, 1.2, np.clip(0.033 * rows, 6, 17)))
    lines = [line for sentence in sentences for line in textwrap.wrap(sentence, 150)]
    figure = new_figure(13, height + 4 + 0.22 * len(lines))
    panels = figure.subplot_mosaic(
        [["timeline", "timeline"], ["states", "memory"]], height_ratios=[height, 2.6]
    )
    if lines:
        figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=11, parse_math=False)
    shares = run.shares(_COLUMNS)
    _draw_timeline(panels["timeline"], run, shares)
    _draw_states(panels["states"], run, shares)
    _draw_memory(panels["memory"], run)
    figure.legend(
        *panels["states"].get_legend_handles_labels(), loc="outside lower center", ncols=5
    )
    return rendered(figure, "png")


def _draw_timeline(axes: Any, run: Run, shares: Array) -> None:
    from matplotlib.colors import to_rgb

    ink = 1 - np.array([to_rgb(_COLOURS[state]) for state in SHOWN_FIRST])
    members = run.members
    extent = (run.start, run.start + run.seconds, len(members) - 0.5, -0.5)
    axes.imshow(
        np.clip(1 - shares @ ink, 0, 1), extent=extent, aspect="auto", interpolation="nearest"
    )
    rows = range(0, len(members), -(-len(members) // _MOST_LABELS))
    labels = [str(members[row]) for row in rows]
    if len(members) <= _MOST_LABELS:
        labels = [f"{run.roles.get(label, '')[:40]}  {label}" for label in labels]
        for row in rows[1:]:
            axes.axhline(row - 0.5, color="white", linewidth=1.5)
    axes.set_yticks(rows, labels, parse_math=False)
    axes.set(title="Timeline", xlabel="seconds", ylabel=run.member_kind)


def _draw_states(axes: Any, run: Run, shares: Array) -> None:
    roles = np.array([run.roles.get(str(member), "all")[:40] for member in run.members])
    names = list(dict.fromkeys(roles.tolist()))
    means = 100 * np.array([shares[roles == name].mean(axis=(0, 1)) for name in names])
    for layer, state in enumerate(SHOWN_FIRST):
        left = means[:, :layer].sum(axis=1)
        axes.barh(range(len(names)), means[:, layer], left=left, color=_COLOURS[state], label=state)
    labels = [f"{name} ({np.count_nonzero(roles == name)})" for name in names]
    axes.set_yticks(range(len(names)), labels, parse_math=False)
    axes.invert_yaxis()
    axes.set(title="Time by state", xlabel="% of the run", xlim=(0, 100))


def _draw_memory(axes: Any, run: Run) -> None:
    spans = run.spans[~np.isnan(run.spans["memory"])]
    ends = spans["start"] + spans["seconds"]
    axes.plot(ends, spans["memory"] / 2**20, ".", markersize=3, color="0.3", alpha=0.5)
    axes.set(title="Memory of each process, after each step", xlabel="seconds", ylabel="MiB")
    axes.set_ylim(0, 1.15 * spans["memory"].max(initial=2**20) / 2**20)

"""Scores drawn in time."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from framescore.files import atomic
from framescore.stream import Stream


def scores_over_labels(title: str, pairs: Mapping[str, Stream]) -> Figure:
    """One panel for each score column, from streams of a score and perhaps its label."""
    figure = Figure(figsize=(10, 0.7 + 1.8 * len(pairs)), layout="constrained")
    panels = figure.subplots(len(pairs), sharex=True, squeeze=False)[:, 0]
    for panel, (name, pair) in zip(panels, pairs.items(), strict=True):
        scores, *labels = pair.values.T
        for label in labels:
            panel.plot(pair.times, label, color="0.6", drawstyle="steps-mid", label="label")
        panel.plot(pair.times, scores, color="tab:blue", linewidth=1, label="score")
        panel.set_ylabel(name)
    panels[0].set_title(title, parse_math=False, loc="left")
    lines, names = panels[0].get_legend_handles_labels()
    if len(lines) > 1:
        figure.legend(lines, names, loc="upper right", ncols=2, frameon=False)
    panels[-1].set_xlabel("time (s)")
    return figure


def save_score_plot(path: Path, title: str, scores: Stream) -> None:
    columns = {name: scores.select((name,)) for name in scores.names}
    with atomic(path) as temporary:
        scores_over_labels(title, columns).savefig(temporary, dpi=120)

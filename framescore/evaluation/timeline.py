"""One picture of everyone's scores in a conversation."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from framescore.files import atomic
from framescore.stream import Stream, hull

_MAX_PEOPLE = 40


def save_timeline(
    path: Path,
    title: str,
    scores: Mapping[str, Stream | None],
    thumbnails: Mapping[str, np.ndarray | None],
    threshold: float | None,
) -> None:
    """A row for each person: their name, their thumbnail, and their scores with turns shaded."""
    seen = {name: stream.valid.sum() if stream else 0 for name, stream in scores.items()}
    kept = set(sorted(seen, key=lambda name: -seen[name])[:_MAX_PEOPLE])
    if len(kept) < len(scores):
        title += f": the {len(kept)} of {len(scores)} people who were scored longest"
    figure = Figure(figsize=(12, 0.8 + 0.85 * len(kept)), layout="constrained")
    rows = figure.subplots(len(kept), 2, sharex="col", squeeze=False, width_ratios=[1, 13])
    for (portrait, panel), name in zip(rows, filter(kept.__contains__, scores), strict=True):
        portrait.set(xticks=[], yticks=[], frame_on=False)
        portrait.set_ylabel(name, rotation=0, ha="right", va="center", parse_math=False)
        if (picture := thumbnails.get(name)) is not None:
            portrait.imshow(picture)
        if not (stream := scores[name]):
            continue
        panel.plot(stream.times, stream.values, linewidth=1, label=list(stream.names))
        if threshold is not None:
            is_turn = stream.values[:, 0] > threshold
            panel.fill_between(
                stream.times, 0, is_turn, step="mid", color="tab:green", alpha=0.3, linewidth=0
            )
            panel.set(ylim=(-0.05, 1.05), yticks=[0, 1])
    figure.legend(
        *rows[0, 1].get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False
    )
    if any(scores.values()):
        rows[0, 1].set_xlim(*map(float, hull(filter(None, scores.values()))))
    rows[0, 1].set_title(title, parse_math=False, loc="left")
    rows[-1, 1].set_xlabel("time (s)")
    with atomic(path) as temporary:
        figure.savefig(temporary, dpi=110)

"""What the page shows of each section, and the page itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from framescore.evaluation.metrics import format_share
from framescore.evaluation.statistics import defined, measure
from framescore.names import natural
from framescore.progress import track
from framescore.report import figures
from framescore.report.charts import SIDE, Axis, Chart
from framescore.report.comparison import FEWEST_GROUPS, Difference, SystemResult, difference
from framescore.report.folders import ColumnMetrics, Estimate, Row, Section, SweepResult

SIGNATURE = '<!doctype html>\n<!-- Written by "framescore report", which may replace it. -->\n'
_MOST_TIMELINES = 100
_MOST_ROWS = 200
_MOST_PAIRED_SYSTEMS = 10
_CHANCE = {"auc": 0.5, "ccc": 0.0}


@dataclass(frozen=True)
class TimelineFigure:
    system: str
    row: Row
    value: float | None
    coverage: float | None
    chart: Chart


class ColumnComparison:
    """Every system of a section that has one score column."""

    def __init__(self, section: Section, column: str) -> None:
        self.column = column
        self.systems = [
            SystemResult(run, column) for run in section.runs if column in run.summaries
        ]
        ranked = sorted(self.systems, key=lambda system: _best_first(system.summary.pooled.value))
        self.best, self.metric = ranked[0], ranked[0].summary.metric
        self.chance = _CHANCE[self.metric]
        self.axis = _axis([system.summary.pooled for system in ranked], self.chance)
        self.published = list(dict.fromkeys(name for s in self.systems for name in s.published))

        self.against_best = [(system, difference(system, self.best)) for system in ranked[1:]]
        self.difference_axis = _axis([found.estimate for _, found in self.against_best], 0.0)
        self.other_pairs: list[tuple[SystemResult, SystemResult, Difference]] = [
            (*pair, difference(*pair)) for pair in combinations(ranked[1:_MOST_PAIRED_SYSTEMS], 2)
        ]

        subjects = [system.summary.subjects for system in self.systems]
        self.subjects = sorted({name for each in subjects for name in each}, key=natural)
        values = [value for each in subjects for value in each.values()]
        self.subject_axis = Axis.around([self.chance, *values])
        self.curves = figures.probability_charts(self.systems) if self.metric == "auc" else {}
        rated = ranked[:_MOST_PAIRED_SYSTEMS] if self.metric == "ccc" else []
        self.scatters = [(system, figures.scores_against_ratings(system)) for system in rated]
        agreements = (system.run.rater_agreement.get(column) for system in self.systems)
        self.raters = next((raters for raters in agreements if raters), {})
        self.rater_axis = Axis.around([0.0, 1.0, *self.raters.values()])
        self._draw_timelines()

    def _draw_timelines(self) -> None:
        """The best system on its recordings from best to worst, and all on the middle one."""
        curves = self.best.tracks if self.best.summary.unit == "frames" else ()
        values = {id: _value(self.best, id) for id in curves}
        ids = sorted(values, key=lambda id: _best_first(values[id]))
        self.recordings = len(ids)
        judged = [id for id in ids if values[id] is not None] or ids
        self.examples = [_timeline(self.best, id) for id in _evenly_spaced(judged, 3)]
        self.timelines = [_timeline(self.best, id) for id in _evenly_spaced(ids, _MOST_TIMELINES)]
        middle = self.examples[len(self.examples) // 2].row.id if ids else None
        self.side_by_side = [_timeline(s, middle) for s in self.systems if middle in s.tracks]


class SweepFigure:
    """One score column of a sweep."""

    def __init__(self, sweep: SweepResult, column: str) -> None:
        self.sweep, self.column = sweep, column
        self.points: list[tuple[str, ColumnMetrics]] = [
            (value, summaries[column]) for value, summaries in sweep.points if column in summaries
        ]
        self.metric = self.points[0][1].metric
        self.chart = figures.sweep_curve(sweep.setting, self.points)
        self.axis = _axis([summary.pooled for _, summary in self.points])


def render(sections: Sequence[Section]) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, percent=format_share, spread=_evenly_spaced)
    environment.globals.update(
        tables_of=_tables,
        sweeps_of=_sweep_figures,
        side=SIDE,
        time_steps=figures.TIME_STEPS,
        most_dots=figures.MOST_DOTS,
        most_rows=_MOST_ROWS,
        fewest_groups=FEWEST_GROUPS,
    )
    return SIGNATURE + environment.get_template("page.html").render(sections=sections)


def _tables(section: Section) -> list[ColumnComparison]:
    columns = sorted({column for run in section.runs for column in run.summaries})
    return [ColumnComparison(section, column) for column in track(columns, "Comparing systems")]


def _sweep_figures(section: Section) -> list[SweepFigure]:
    shown = [
        SweepFigure(sweep, column)
        for sweep in section.sweeps
        for column in sorted({name for _, summaries in sweep.points for name in summaries})
    ]
    return sorted(shown, key=lambda figure: figure.chart is None)  # those with a chart first


def _value(system: SystemResult, id: str) -> float | None:
    return defined(measure(system.summary.metric, *system.scored[id].T))


def _timeline(system: SystemResult, id: str) -> TimelineFigure:
    labelled = int(np.isfinite(system.tracks[id][:, 2]).sum())
    coverage = len(system.scored[id]) / labelled if labelled else None
    chart = figures.timeline(system.tracks[id], system.summary.metric)
    return TimelineFigure(system.title, system.run.rows[id], _value(system, id), coverage, chart)


def _evenly_spaced(items: list, most: int) -> list:
    """The first, the last, and others evenly between them."""
    return [items[round(i)] for i in np.linspace(0, len(items) - 1, min(most, len(items)))]


def _axis(estimates: Sequence[Estimate], *more: float) -> Axis:
    return Axis.around([*more, *(x for e in estimates for x in (e.value, e.low, e.high))])


def _best_first(value: float | None) -> float:
    return np.inf if value is None else -value


def _number(value: float | None, sign: str = "") -> str:
    return "undefined" if value is None else f"{value:{sign}.3f}".replace("-", "\N{MINUS SIGN}")

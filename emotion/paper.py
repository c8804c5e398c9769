"""The emotion paper's tables and figures."""

from framescore.papers import Paper, Sweep, System

Figures = tuple[float, float | None]  # development and test


def _system(name: str, title: str, needs_extractor: bool = False, **figures: Figures) -> System:
    sets = ("RECOLA development", "RECOLA test")
    published = {
        dimension: {where: ccc for where, ccc in zip(sets, both, strict=True) if ccc is not None}
        for dimension, both in figures.items()
    }
    return System(name, title, f"emotion/paper/{name}", published, needs_extractor)


_TABLE_1: dict[str, tuple[str, Figures, Figures]] = {
    "audio": ("Audio", (0.704, 0.595), (0.190, 0.160)),
    "geometry": ("Video geometric", (0.054, 0.151), (0.403, 0.302)),
    "appearance": ("Video appearance", (0.126, 0.110), (0.346, 0.334)),
    "ecg": ("ECG", (0.305, None), (0.231, None)),
    "eda": ("EDA", (0.117, 0.118), (0.235, 0.226)),
    "bottleneck": ("Bottlenecks", (0.625, 0.525), (0.344, 0.176)),
}
_SINGLE_TASK = "Bottlenecks, single-task with the multi-task settings"
_SYSTEMS = [
    *(
        _system(f"{name}_{dimension}", title, name == "bottleneck", **{dimension: figures})
        for name, (title, *both) in _TABLE_1.items()
        for dimension, figures in zip(("arousal", "valence"), both, strict=True)
    ),
    _system("singletask_arousal", _SINGLE_TASK, True, arousal=(0.390, 0.296)),
    _system("singletask_valence", _SINGLE_TASK, True, valence=(0.343, 0.174)),
    _system(
        "multitask", "Bottlenecks, multi-task", True, arousal=(0.699, 0.596), valence=(0.376, 0.293)
    ),
    _system("fusion_arousal", "Fusion of audio and bottlenecks", arousal=(0.772, 0.660)),
    _system("fusion_valence", "Fusion of both video systems", valence=(0.518, 0.504)),
]


def _sweeps(dimension: str, system: str) -> list[Sweep]:
    raters = [f"{{{dimension}: {{{rater}: 1}}}}" for rater in range(1, 7)]
    contexts, medians = ["0.04", "1.24", "3.24", "5.64", "8.04"], ["0", "2", "4", "7", "10"]
    figures = (
        ("context_seconds", "Figure 2: context", contexts, None),
        ("median_seconds", "Figure 3: median filter", medians, None),
        ("raters", "The rater to learn", [*raters, "null"], f"{dimension}_raters"),
    )
    return [
        Sweep(
            f"{key}_{dimension}", f"{title} for {dimension}", system, f"model.{key}", values, needs
        )
        for key, title, values, needs in figures
    ]


PAPER = Paper(
    title="Continuous arousal and valence",
    citation="Popková, Povolný, Matějka, Glembek, Grézl and Černocký, Investigation of "
    "Bottle-Neck Features for Emotion Recognition, TSD 2016",
    systems=_SYSTEMS,
    sweeps=_sweeps("arousal", "audio_arousal") + _sweeps("valence", "appearance_valence"),
    extractor="emotion/bottleneck",
)

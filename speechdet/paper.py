"""The speech paper's Table 1."""

from framescore.papers import Paper, System

PAPER = Paper(
    title="Speaking without audio",
    citation="Vargas and Hung, CNNs and Fisher Vectors for No-Audio Multimodal Speech Detection, "
    "MediaEval 2019",
    systems=[
        System(name, title, f"speechdet/paper/{name}", {"speaking": {"MediaEval test": auc}})
        for name, title, auc in (
            ("accel", "1D CNN", 0.692),
            ("video", "Fisher vectors", 0.552),
            ("fusion", "Fusion", 0.693),
        )
    ],
)

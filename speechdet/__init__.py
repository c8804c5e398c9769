"""Who is speaking, from body-worn acceleration and video."""

from pathlib import Path

from framescore.registry import Extraction, Plugin, Role, ShippedModel

PLUGIN = Plugin(
    __name__,
    exports=[
        "speechdet.accel.model:AccelCNN",
        "speechdet.accel.source:Acceleration",
        "speechdet.accel.network:AccelNet",
        "speechdet.accel.predictor:AccelPredictor",
        "speechdet.fisher.mixture:DiagonalMixture",
        "speechdet.fisher.predictor:FisherPredictor",
        "speechdet.fisher.encoding:FisherVector",
        "speechdet.fisher.model:FisherVectorSVM",
        "speechdet.accel.live:LiveAcceleration",
        "speechdet.mouth.model:MouthCNN",
        "speechdet.mouth.source:MouthMotion",
        "speechdet.mouth.predictor:MouthPredictor",
        "speechdet.labels:Speaking",
        "speechdet.labels:SpeakingLabels",
        "speechdet.trajectories.source:Trajectories",
        "speechdet.trajectories.extract:dense_trajectories",
    ],
    roles={
        "accel": Role(describe="speechdet.checks:acceleration"),
        "trajectories": Role(
            is_slow=True, identify="speechdet.trajectories.content:trajectories", part_of="video"
        ),
        "labels": Role(is_label=True, describe="speechdet.checks:labels"),
    },
    extractors={
        "trajectories": Extraction("speechdet.trajectories.export:extract_trajectories", "video"),
        "turns": Extraction("speechdet.microphones.export:extract_turns", "audio", by_group=True),
    },
    corpora={
        "mediaeval": "speechdet.corpora.mediaeval:MEDIAEVAL",
        "matchnmingle": "speechdet.corpora.matchnmingle:MATCHNMINGLE",
        "conflab": "speechdet.corpora.conflab:CONFLAB",
    },
    papers={"speechdet": "speechdet.paper:PAPER"},
    demos={"speechdet": "speechdet.demo.corpus:DEMO"},
    models={
        "face-speaking": ShippedModel(
            Path(__file__).parent / "models" / "face-speaking.ckpt",
            "who speaks when in an ordinary video, from the faces alone",
        )
    },
)
__getattr__, __dir__, __all__ = PLUGIN.lazy_attributes()

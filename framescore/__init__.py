"""The shared core: streams on one clock, training, evaluation and fusion."""

from framescore.names import TABLE_SUFFIXES, VIDEO_SUFFIXES
from framescore.registry import Extraction, Plugin, Role

__version__ = "0.3.0"

PLUGIN = Plugin(
    __name__,
    exports=[
        "framescore.stream:Bags",
        "framescore.predictors.fusion:FusionPredictor",
        "framescore.errors:InputError",
        "framescore.training.fusion:LateFusion",
        "framescore.predictors.live:LiveScorer",
        "framescore.registry:Plugin",
        "framescore.predictors.base:Predictor",
        "framescore.recordings.recording:Recording",
        "framescore.training.data:RecordingData",
        "framescore.registry:Role",
        "framescore.training.scorer:Scorer",
        "framescore.recordings.source:Source",
        "framescore.training.callbacks:StopAtBest",
        "framescore.stream:Stream",
        "framescore.training.data:WindowData",
        "framescore.predictors.windows:Windows",
        "framescore.predictors.checkpoint:load_model",
        "framescore.predictors.scoring:score",
    ],
    roles={
        "video": Role(
            is_slow=True,
            probe="framescore.media.video:Video.open",
            describe="framescore.checks.readers:video",
            write="framescore.media.arrays:write_lossless_video",
            identify="framescore.recordings.content:video",
            suffixes=VIDEO_SUFFIXES,
        ),
        "boxes": Role(
            describe="framescore.checks.readers:boxes",
            identify="framescore.recordings.content:boxes",
            part_of="video",
            identifies_alone=False,
        ),
        "features": Role(describe="framescore.checks.readers:features", suffixes=TABLE_SUFFIXES),
        "features_*": Role(describe="framescore.checks.readers:features"),
    },
    extractors={"faces": Extraction("framescore.commands.faces:extract_faces", "video")},
    corpora={"folder": "framescore.corpora.folder:FOLDER"},
)
__getattr__, __dir__, __all__ = PLUGIN.lazy_attributes()

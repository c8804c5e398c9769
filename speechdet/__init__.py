"""Who is speaking, from body-worn acceleration and video."""

from framescore.lazy import lazy_attributes

EXPORTS = {
    "AccelCNN": "accel.model",
    "Acceleration": "accel.source",
    "DiagonalMixture": "fisher.mixture",
    "FisherVector": "fisher.encoding",
    "FisherVectorSVM": "fisher.model",
    "LiveAcceleration": "accel.live",
    "SpeakingLabels": "labels",
    "Trajectories": "trajectories.source",
    "dense_trajectories": "trajectories.extract",
}
# For each kind: the function, the role of a plain file, and whether threads may share the files.
EXTRACTORS = {
    "trajectories": ("speechdet.trajectories.export:extract_trajectories", "video", False)
}
PAPER = "speechdet.paper:PAPER"
CORPORA = "speechdet.corpora:LAYOUTS"
DEMO = "speechdet.demo.corpus:DEMO"

__all__ = list(EXPORTS)
__getattr__ = lazy_attributes(__name__, EXPORTS)

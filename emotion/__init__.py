"""Continuous arousal and valence, from audio, faces and physiology."""

from framescore.lazy import lazy_attributes

EXPORTS = {
    "AcousticStatistics": "acoustic.source",
    "BottleneckFeatures": "bottleneck.source",
    "ContextRegressor": "regression.model",
    "EcgFeatures": "features.ecg",
    "EdaFeatures": "features.eda",
    "EGeMAPS": "acoustic.egemaps",
    "FaceAppearance": "features.face_appearance",
    "FaceGeometry": "features.face_geometry",
    "FeatureTable": "features.table",
    "FrontEnd": "frontend.source",
    "LiveAcousticStatistics": "acoustic.live",
    "PhoneData": "bottleneck.data",
    "SpeechEncoder": "acoustic.encoder",
    "StackedBottleneck": "bottleneck.model",
    "VoiceActivity": "frontend.source",
    "front_end": "frontend.features",
    "pitch": "frontend.features",
}
# For each kind: the function, the role of a plain file, and whether threads may share the files.
EXTRACTORS = {
    "frontend": ("emotion.export:extract_front_end", "audio", True),
    "bottleneck": ("emotion.bottleneck.export:extract_bottleneck", "audio", True),
    "acoustic": ("emotion.acoustic.export:extract_acoustic", "audio", True),
}
PAPER = "emotion.paper:PAPER"
CORPORA = "emotion.corpora:LAYOUTS"
DEMO = "emotion.demo.corpus:DEMO"

__all__ = list(EXPORTS)
__getattr__ = lazy_attributes(__name__, EXPORTS)

"""The shared core: streams on one clock, training, evaluation and fusion."""

from framescore.lazy import lazy_attributes

TASK_PACKAGES = ("speechdet", "emotion")

EXPORTS = {
    "Bags": "stream",
    "InputError": "errors",
    "LateFusion": "training.fusion",
    "LiveScorer": "predictors.live",
    "Recording": "recordings.recording",
    "RecordingData": "training.data",
    "Scorer": "training.scorer",
    "Source": "recordings.source",
    "StopAtBest": "training.callbacks",
    "Stream": "stream",
    "WindowData": "training.data",
    "load_model": "predictors.checkpoint",
}

__all__ = list(EXPORTS)
__getattr__ = lazy_attributes(__name__, EXPORTS)

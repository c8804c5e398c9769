"""The shared core: streams on one clock, training, evaluation and fusion."""

from framescore.lazy import lazy_attributes

TASK_PACKAGES = ("speechdet", "emotion")

EXPORTS = {
    "Bags": "stream",
    "InputError": "errors",
    "LateFusion": "fusion.model",
    "LiveScorer": "live",
    "Recording": "data.recording",
    "RecordingData": "data.modules",
    "Scorer": "models.scorer",
    "Source": "data.source",
    "StopAtBest": "models.callbacks",
    "Stream": "stream",
    "WindowData": "data.modules",
    "load_model": "models.checkpoint",
}

__all__ = list(EXPORTS)
__getattr__ = lazy_attributes(__name__, EXPORTS)

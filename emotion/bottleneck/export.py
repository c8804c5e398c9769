"""`framescore extract bottleneck`."""

from functools import lru_cache
from pathlib import Path

from emotion.bottleneck.source import BottleneckFeatures
from emotion.export import Format, export_features
from framescore.files import content_hash
from framescore.recordings.recording import Recording
from framescore.shipped import checkpoint_file


def extract_bottleneck(
    recordings: list[Recording],
    out: Path,
    extractor: str = "multilingual",
    format: Format = "npy",
    rate_hz: float = 100.0,
    int8: bool = True,
) -> None:
    """Write the stacked bottleneck features of each recording.

    Args:
        recordings: Audio files. Each channel is written on its own.
        out: The folder to write to.
        extractor: `multilingual`, or the model.ckpt from a `fit` of emotion/bottleneck.
        format: NumPy arrays, HTK parameter files or Kaldi archives.
        rate_hz: Frames a second, up to 100.
        int8: Use 8-bit integers for the largest layers, where the processor is quicker at them.
    """
    content = content_hash(checkpoint_file(extractor))
    export_features(_loaded(extractor, content, rate_hz, int8), recordings, out, format)


@lru_cache(maxsize=1)
def _loaded(extractor: str, _content: str, rate_hz: float, int8: bool) -> BottleneckFeatures:
    """`extract` calls once for each recording, and loading takes longer than a short one."""
    return BottleneckFeatures(extractor, rate_hz, int8)

"""`framescore extract acoustic`."""

from pathlib import Path

from emotion.acoustic.source import AcousticStatistics
from emotion.audio.source import AudioSource
from emotion.export import Format, export_features
from framescore.recordings.recording import Recording


def extract_acoustic(
    recordings: list[Recording],
    out: Path,
    format: Format = "npy",
    source: AudioSource | None = None,
) -> None:
    """Write the acoustic statistics of each recording, 25 times a second.

    Args:
        recordings: Audio files. Each channel is written on its own.
        out: The folder to write to.
        format: NumPy arrays, HTK parameter files or Kaldi archives.
        source: Other features to write instead: emotion.EGeMAPS or emotion.SpeechEncoder.
    """
    export_features(source or AcousticStatistics(), recordings, out, format)

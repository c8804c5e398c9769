"""Opening a local file with FFmpeg."""

from pathlib import Path

import av


def open_container(path: Path) -> av.container.InputContainer:
    """Open a file to read. A name with a colon is no URL, and a playlist fetches nothing."""
    return av.open(path.absolute(), "r", options={"protocol_whitelist": "file"})

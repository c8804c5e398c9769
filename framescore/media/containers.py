"""What sound and video share in reading a file with FFmpeg."""

from pathlib import Path

import av

MAX_MISSING_SECONDS = 0.5
"""A file that ends this much earlier than its header says is truncated."""


def open_container(path: Path, **options: bool) -> av.container.InputContainer:
    """Open a file to read. A name with a colon is no URL, and a playlist fetches nothing."""
    return av.open(path.absolute(), "r", options={"protocol_whitelist": "file", **options})


def packet_end(packet: av.Packet) -> float:
    """When a packet ends on its container's clock, in seconds; 0 if it has no timestamp."""
    stamp = packet.dts if packet.pts is None else packet.pts
    return 0.0 if stamp is None else (stamp + (packet.duration or 0)) * float(packet.time_base)

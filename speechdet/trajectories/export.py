"""``framescore extract trajectories``."""

from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from framescore.recordings.people import people_in
from framescore.recordings.recording import Recording
from speechdet.trajectories.extract import WANG_STATIC_PIXELS, WANG_TRACK_LENGTH
from speechdet.trajectories.preview import write_preview
from speechdet.trajectories.scene import Scene
from speechdet.trajectories.wang_files import row_writer


def extract_trajectories(
    recordings: list[Recording],
    out: Path,
    text: bool = False,
    preview: bool = False,
    crop_pixels: int | None = None,
    rate_hz: float | None = None,
    track_length: int = WANG_TRACK_LENGTH,
    static_pixels: float = WANG_STATIC_PIXELS,
    find_faces: bool = False,
    lower_face: bool = False,
) -> None:
    """Dense trajectories in Wang's layout, as <id>.npy for each video or person in it.

    Args:
        recordings: Each with a ``video``, and ``boxes`` if it shows a crowd.
        out: The folder to write to.
        text: Also write Wang's tab-separated text, as <id>.txt.
        preview: Also write <id>_preview.mp4 for each video, with the tracks drawn.
        crop_pixels: The side of the square to resize to. By default a person's box becomes
            100x100, and a video without boxes keeps its size.
        rate_hz: Frames a second to track at; the video's own by default.
        track_length: Steps in a track.
        static_pixels: A track is dropped if the standard deviations of its x and y are both less.
        find_faces: Track the face that is found in each box, or else every face.
        lower_face: Track only the lower face, in a crop that moves with the eyes and nose.
    """
    by_video = defaultdict(list)
    for recording in recordings:
        by_video[recording.files["video"].path].append(recording)
    for sharing in by_video.values():
        people = [person for recording in sharing for person in people_in(recording, find_faces)]
        scene = Scene.of(people, crop_pixels, rate_hz, find_faces, lower_face)
        with ExitStack() as files:
            writers = [
                [
                    files.enter_context(row_writer(out / f"{person.id}{suffix}", track_length))
                    for suffix in ((".npy", ".txt") if text else (".npy",))
                ]
                for person in people
            ]
            for index, batch in scene.tracks(track_length, static_pixels):
                for append in writers[index]:
                    append(batch.rows)
        if preview:
            tracks = [np.load(out / f"{person.id}.npy", mmap_mode="r") for person in people]
            names = [person.id.removeprefix(f"{sharing[0].id}_") for person in people]
            write_preview(out / f"{sharing[0].id}_preview.mp4", scene, names, tracks)

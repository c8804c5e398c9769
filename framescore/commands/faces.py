"""``framescore extract faces``."""

from pathlib import Path

from framescore.media.faces import find_faces, write_boxes
from framescore.media.preview import Overlay, write_preview
from framescore.media.video import Video
from framescore.names import stem_and_suffix
from framescore.recordings.people import shown_boxes
from framescore.recordings.recording import Recording


def extract_faces(recordings: list[Recording], out: Path, preview: bool = False) -> None:
    """Every face in each video as MOT text, <stem>_boxes.txt, with an id for each person.

    Args:
        recordings: Those that share a ``video``.
        out: The folder to write to.
        preview: Also write <stem>_preview.mp4, with each face's box and id.
    """
    video = Video.open(recordings[0].files["video"].path)
    name = recordings[0].id if len(recordings) == 1 else stem_and_suffix(video.path)[0]
    write_boxes(out / f"{name}_boxes.txt", video.path)
    keys = list(find_faces(video.path))
    print(f"{video.path}: {len(keys)} face(s)")
    if preview:
        people = [Recording.of_files(name, video=video.path).part("video", key) for key in keys]
        boxes = shown_boxes(people, video, finds_faces=True)
        write_preview(out / f"{name}_preview.mp4", video, list(map(Overlay.of, keys, boxes)))

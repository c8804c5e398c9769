"""MediaEval's No-Audio Multimodal Speech Detection task."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from framescore.corpora.corpus import Corpus, by_stem, only
from framescore.corpora.draft import Draft
from framescore.corpora.scores import ScoreFile, as_text
from framescore.names import VIDEO_SUFFIXES, natural
from framescore.progress import track
from speechdet.corpora import frames
from speechdet.corpora.frames import RATE_HZ


def read(folder: Path, draft: Draft) -> None:
    for split in ("train", "test"):
        accel = by_stem(folder, f"{split}/acceleration/subject*")
        video = by_stem(folder, f"{split}/videos/subject*", VIDEO_SUFFIXES)
        stems = sorted({*accel, *video}, key=natural)  # the labels' order: 2 comes before 10
        for stem in track(stems, f"Importing {split}"):
            name, subject = stem, stem[len("subject") :]
            if name in draft.rows:
                name = subject = f"test_{stem}"
                draft.note("The test_* rows bear the numbers of training subjects: not new people.")
            draft.add(name, subject=subject, split=split, video=video.get(stem))
            if stem in accel:
                frames.add_acceleration(draft, name, accel[stem])
        if split == "train" and stems:
            labels = frames.read_people(only(folder, "train/labels/*labels.csv"), len(stems))
            for stem, column in zip(stems, labels.order, strict=True):
                frames.add_speaking(draft, stem, frames.column(labels, column), RATE_HZ)


def export(scores: Sequence[ScoreFile]) -> Iterator[tuple[str, str]]:
    """For each split: a column a subject, with a row a frame and with a row a second."""
    for split in dict.fromkeys(each.recording.split or "train" for each in scores):
        people = [each for each in scores if (each.recording.split or "train") == split]
        people.sort(key=lambda each: natural(each.recording.id.removeprefix("test_")))
        counts = [each.frames(RATE_HZ) for each in people]
        for name, rate in (("labels", RATE_HZ), ("seconds", 1)):
            columns = {
                each.recording.id: each.at("speaking", frames.centres(n * rate // RATE_HZ, rate))
                for each, n in zip(people, counts, strict=True)
            }
            yield f"{split.title()}_{name}.csv", as_text(columns, header=False)
        yield f"{split.title()}_subjects.txt", "".join(f"{e.recording.id}\n" for e in people)


MEDIAEVAL = Corpus("train/ and test/, with acceleration/, videos/ and labels/", read, export)

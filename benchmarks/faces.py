"""A model of speaking on filmed scenes, given nothing but the videos.

    python -m benchmarks.faces SCENES [--model face-speaking] [--lr-asd CHECKOUT] [--memory]

SCENES has a manifest of videos, marked boxes and turns. Its turns count from a video's first frame.
Set OMP_NUM_THREADS to 1: times are CPU seconds on one core.
"""

import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import framescore
from benchmarks.timing import forget_peak_memory, peak_memory_mb
from framescore.media.boxes import Boxes
from framescore.media.crops import crop
from framescore.media.faces import write_boxes
from framescore.media.video import Video

PEER_FRAMES = 25  # LR-ASD is fastest on short runs


def by_second(times, values, seconds):
    """Each second's mean. One with no score is a miss."""
    return (
        pd.Series(values)
        .groupby(np.floor(times))
        .mean()
        .reindex(range(seconds))
        .fillna(0)
        .to_numpy()
    )


def spoken(path, seconds):
    ticks, turns = (np.arange(100 * seconds) + 0.5) / 100, pd.read_csv(path).to_numpy(float)
    return ((ticks > turns[:, :1]) & (ticks < turns[:, 1:])).any(axis=0).reshape(-1, 100).mean(
        1
    ) >= 0.5


def matches(marked, found, key):
    """For each of a person's marked boxes, the id whose box overlaps it by half, or None."""
    for when, box in zip(
        marked.when[marked.ids == key], marked.values[marked.ids == key], strict=True
    ):
        others, ids = found.values[found.when == when], found.ids[found.when == when]
        sides = np.minimum(box[:2] + box[2:], others[:, :2] + others[:, 2:]) - np.maximum(
            box[:2], others[:, :2]
        )
        common = sides.clip(0).prod(axis=1)
        overlap = common / (box[2:].prod() + others[:, 2:].prod(axis=1) - common)
        yield ids[overlap.argmax()] if overlap.max(initial=0) >= 0.5 else None


def load_peer(checkout):
    """LR-ASD's visual network and its `lossV` head, with the TalkSet weights."""
    sys.path.insert(0, str(checkout))
    from model.Model import ASD_Model

    weights = torch.load(checkout / "weight/finetuning_TalkSet.model", "cpu", weights_only=True)
    network = ASD_Model().eval()
    network.load_state_dict({k[6:]: v for k, v in weights.items() if k.startswith("model.")})
    head = weights["lossV.FC.weight"], weights["lossV.FC.bias"]
    return lambda faces: torch.nn.functional.linear(
        network.forward_visual_frontend(faces[None])[0], *head
    )


def peer_seconds(peer, video, marked):
    """The time of the network alone, on every marked face. It does not depend on the pixels."""
    picture = next(frame for frame in video.frames() if frame is not None)
    face = torch.tensor(crop(picture, marked.values[0].clip(0), 112)).float()
    began = time.process_time()
    with torch.no_grad():
        for faces in face.expand(len(marked.ids), -1, -1).split(PEER_FRAMES):
            peer(faces.contiguous())
    return time.process_time() - began


def report_memory(model, path, folder):
    """The peak on one scene, repeated for 1 and for 10 minutes."""
    for minutes in (1, 10):
        with av.open(path) as source, av.open(long := folder / f"{minutes}.mp4", "w") as copy:
            stream = copy.add_stream_from_template(video := source.streams.video[0])
            packets = [packet for packet in source.demux(video) if packet.size]
            for lap in range(round(60 * minutes / (video.duration * video.time_base))):
                for packet in packets:
                    again = av.Packet(bytes(packet))
                    again.pts, again.dts = (
                        t + lap * video.duration for t in (packet.pts, packet.dts)
                    )
                    again.time_base, again.stream, again.is_keyframe = (
                        video.time_base,
                        stream,
                        packet.is_keyframe,
                    )
                    copy.mux(again)
        forget_peak_memory()
        people = framescore.score(model, video=long).key.nunique()
        print(f"{minutes} min, {people} ids: a peak of {peak_memory_mb():.0f} MB", flush=True)


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--model", default="face-speaking")
    parser.add_argument("--lr-asd", type=Path, help="a checkout of Junhua-Liao/LR-ASD, to time")
    parser.add_argument("--memory", action="store_true", help="measure only memory")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    model, rows = (
        framescore.load_model(options.model),
        pd.read_csv(options.scenes / "manifest.csv", dtype=str),
    )
    peer, pairs, ids, ours, theirs = options.lr_asd and load_peer(options.lr_asd), [], [], 0, 0
    with TemporaryDirectory() as folder:
        if options.memory:
            return report_memory(model, options.scenes / rows.video.iloc[-1], Path(folder))
        for name, people in rows.groupby("video"):
            began = time.process_time()
            table = framescore.score(model, video=options.scenes / name)
            ours += time.process_time() - began
            video, marked = (
                Video.open(options.scenes / name),
                Boxes.read(options.scenes / people.boxes.iloc[0]),
            )
            theirs += peer_seconds(peer, video, marked) if peer else 0
            write_boxes(Path(folder, "boxes.txt"), video.path)
            found, seconds = (
                Boxes.read(Path(folder, "boxes.txt")),
                round(len(video.timestamps) / video.rate),
            )
            for person in people.itertuples():
                ids.append(own := pd.Series(matches(marked, found, person.boxes_key)))
                scores = table[table.key == own.mode()[0]]
                times = scores.time.to_numpy() - video.timestamps[0]
                pairs.append(
                    [
                        spoken(options.scenes / person.labels, seconds),
                        by_second(times, scores.speaking.to_numpy(), seconds),
                    ]
                )
            own_auc = roc_auc_score(*np.hstack(pairs[-len(people) :]))
            print(
                f"{name}: {len(found.people)} ids for {len(people)} people, AUC {own_auc:.3f}",
                flush=True,
            )
    labels, scores = np.hstack(pairs)
    print(
        f"Marked faces found: {pd.concat(ids).notna().mean():.1%}, "
        f"with at most {max(own.nunique() for own in ids)} id a person"
    )
    print(f"Pooled AUC over {len(labels)} seconds: {roc_auc_score(labels, scores):.3f}")
    print(f"Right at the model's threshold: {np.mean((scores > model.threshold) == labels):.1%}")
    print(
        f"The whole job: {ours:.1f} s"
        + (f", {ours / theirs:.2f} of LR-ASD's {theirs:.1f} s" if peer else "")
    )


if __name__ == "__main__":
    main()

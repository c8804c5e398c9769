"""The shipped model, on real footage that it never learned from."""

import cv2
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import framescore
from framescore.media.video import Video, write_video
from framescore.shipped import checkpoint_file


def test_it_is_small_reads_only_video_and_learned_only_from_grid():
    model = framescore.load_model("face-speaking")
    assert checkpoint_file("face-speaking").stat().st_size < 5e6
    assert [source.roles for source in model.sources.values()] == [("video",)]
    assert {entry.subject.partition("-")[0] for entry in model.seen} == {"grid"}


def test_it_finds_who_speaks_in_a_filmed_scene(yunet, shared_data):
    table = framescore.score("face-speaking", video=shared_data / "scenes/scene12.mp4")
    labels = []
    for key, marked in zip("1234", "4132", strict=True):  # ours count from the left
        turns = pd.read_csv(shared_data / f"scenes/scene12_{marked}.csv").to_numpy(float)
        times = table.time[table.key == key].to_numpy()
        labels.extend(((times > turns[:, :1]) & (times < turns[:, 1:])).any(axis=0))
    assert table.key.nunique() == 4 and roc_auc_score(labels, table.speaking) > 0.97


def test_a_photograph_that_is_moved_about_and_nods_is_not_speaking(yunet, shared_data, tmp_path):
    photograph = next(Video.open(shared_data / "scenes/scene22.mp4").frames(pixels="rgb24"))

    def moved(seconds):
        nod = np.sin(2 * np.pi * 2.5 * seconds)
        matrix = cv2.getRotationMatrix2D((640, 300), 4 * np.sin(5 * seconds), 1)
        matrix[1] *= 1 + 0.04 * nod
        matrix[:, 2] += 40 * np.sin(4 * seconds), 3 * nod
        return cv2.resize(cv2.warpAffine(photograph, matrix, (1280, 720)), (640, 360))

    write_video(tmp_path / "a.mp4", map(moved, np.arange(60) / 25), 25, crf=23)
    table = framescore.score("face-speaking", video=tmp_path / "a.mp4")
    assert table.key.nunique() == 3 and table.speaking.notna().all() and table.speaking.max() < 0.4

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

from framescore.errors import InputError
from framescore.media.boxes import Boxes, steady
from framescore.media.crops import crop
from framescore.media.video import Video
from framescore.role_files import RoleFile


def video_with(timestamps):
    return Video(Path("crowd.mp4"), Fraction(20), 320, 240, np.asarray(timestamps), 0, None)


VIDEO = video_with(np.arange(100) / 20)


def read(tmp_path, lines, header=None):
    path = tmp_path / "boxes.txt"
    path.write_text("\n".join([header, *lines] if header else lines) + "\n")
    return Boxes.read(path)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        (None, "{from_1},7,10,20,30,60,1,-1,-1,-1"),
        (None, "{from_1} 7.0 10 20 30 60"),
        (
            "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z",
            "{from_1},7,10,20,30,60,1,-1,-1,-1",
        ),
        ("Frame;ID;x1;y1;x2;y2", "{from_1};7;10;20;40;80"),
        ("id,time,x,y,w,h", "7,{seconds},10,20,30,60"),
        (None, "clip,{seconds},0.03125,0.0833333333,0.125,0.3333333333,NOT_SPEAKING,7"),  # AVA
    ],
)
def test_every_form_of_table_gives_the_same_windows(tmp_path, header, line):
    boxes = read(
        tmp_path, [line.format(from_1=i + 1, seconds=i / 20) for i in range(5, 30)], header
    )
    windows = boxes.windows(None, VIDEO)
    assert boxes.people == ["7"]
    np.testing.assert_allclose(windows[5:30], [[10, 20, 30, 60]] * 25)
    assert np.isnan(windows[:5]).all() and np.isnan(windows[30:]).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_person_is_present_in_the_frames_with_a_box_and_through_brief_dropouts(tmp_path, seed):
    rng = np.random.default_rng(seed)
    present = np.repeat(rng.random(10) < 0.7, 10)
    is_dropped = np.isin(np.arange(100) % 10, rng.integers(1, 9, 3))
    lines = [f"{i + 1},2,50,50,30,60" for i in np.flatnonzero(present & ~is_dropped)]
    lines += [f"{i + 1},10,90,50,30,60" for i in range(100)]
    boxes = read(tmp_path, rng.permutation(lines).tolist())
    assert boxes.people == ["2", "10"]
    np.testing.assert_array_equal(~np.isnan(boxes.windows("2", VIDEO)[:, 0]), present)


def test_frame_numbers_count_stored_frames_when_the_rate_varies(tmp_path):
    video = video_with([*np.arange(20) / 40, *(0.5 + np.arange(20) / 20)])
    windows = read(tmp_path, [f"{i},1,50,50,30,60" for i in range(21, 41)]).windows("1", video)
    assert np.flatnonzero(~np.isnan(windows[:, 0])).tolist() == list(range(10, 30))


def test_sparse_boxes_are_interpolated_but_not_across_a_gap(tmp_path):
    lines = [f"{t},{10 + 20 * t},50,30,60" for t in (0, 0.5, 1, 1.5, 3.5, 4)]
    windows = read(tmp_path, lines, "time,left,top,width,height").windows(None, VIDEO)
    np.testing.assert_allclose(windows[25:31, 0], 10 + np.arange(25, 31), atol=2.5)
    assert np.isnan(windows[31:70]).all() and not np.isnan(windows[70:81]).any()


def test_timed_boxes_may_have_their_own_clock(tmp_path):
    boxes = read(tmp_path, ["100,1,1,9,9", "101,1,1,9,9"], "time,x,y,w,h")
    video = RoleFile(VIDEO.path, "video", offset=Fraction(2))
    own = RoleFile(boxes.path, "boxes", offset=Fraction(-97))
    assert boxes.on_video_clock(own, video).when.tolist() == [1, 2]
    assert boxes.on_video_clock(RoleFile(boxes.path, "boxes"), video) is boxes


def test_windows_stay_inside_the_frame_and_unseen_people_are_absent(tmp_path):
    places = {1: "-10,200,30,60", 2: "400,50,30,60", 3: "0,0,0,0", 4: "-20,-20,400,300"}
    boxes = read(tmp_path, [f"{i},{key},{box}" for i in (1, 2) for key, box in places.items()])
    assert boxes.windows("1", VIDEO)[0].tolist() == [0, 180, 30, 60]
    assert boxes.windows("4", VIDEO)[0].tolist() == [0, 0, 320, 240]
    assert np.isnan(boxes.windows("2", VIDEO)).all() and np.isnan(boxes.windows("3", VIDEO)).all()


def test_a_jump_breaks_the_run(tmp_path):
    lines = [f"{i + 1},1,{50 if i < 40 else 200},50,30,60" for i in range(100)]
    lefts = read(tmp_path, lines).windows("1", VIDEO)[:, 0]
    np.testing.assert_allclose(lefts, [50] * 40 + [np.nan] + [200] * 59)


@pytest.mark.parametrize("seed", range(3))
def test_jitter_leaves_the_window_still_and_a_walk_is_followed(seed):
    jitter = np.random.default_rng(seed).normal(0, 2, (400, 4))
    standing = np.tile([100.0, 50, 60, 150], (400, 1))
    assert np.ptp(steady(standing + jitter, 8), axis=0).max() == 0
    walking = standing + np.arange(400)[:, None] * [2, 0, 0, 0]
    followed = steady(walking + jitter, 8)
    assert np.abs(followed - walking).max() < 8
    assert np.diff(followed[20:-20, 0]).std() < 0.1


@pytest.mark.parametrize(
    ("lines", "key", "message"),
    [
        (["1,1,5,5,9,9", "1,2,5,5,9,9"], None, "several people.*boxes_key"),
        (["1,1,5,5,9,9", "2,1,5,5,9,9"], "3", "no id 3"),
        (["1,-1,5,5,9,9", "1,-1,50,5,9,9"], None, "Run a tracker"),
        (["1,1,900,800,30,40", "2,1,900,800,30,40"], None, "video's pixels"),
        (["5000,1,5,5,9,9", "5001,1,5,5,9,9"], None, "start of the video"),
        (["1,1,5,5", "2,1,5,5"], None, "no column for width, height"),
        (["frame,id,x,y,w,h"], None, "no boxes"),
        ([], None, "empty"),
    ],
)
def test_bad_boxes_are_explained(tmp_path, lines, key, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, lines).windows(key, VIDEO)


def test_a_crop_is_the_box_to_a_fraction_of_a_pixel():
    rng = np.random.default_rng(0)
    frame = cv2.resize(rng.integers(0, 256, (12, 16), np.uint8), (320, 240), None, 0, 0, 2)
    left, top, width, height = 40.3, 20.6, 50, 150
    x, y = np.meshgrid(*[(np.arange(100, dtype=np.float32) + 0.5) / 100] * 2)
    expected = cv2.remap(frame, left + x * width - 0.5, top + y * height - 0.5, cv2.INTER_LINEAR)
    found = crop(frame, np.array([left, top, width, height]), 100)
    assert np.abs(found.astype(int) - expected).max() <= 1


def test_fine_texture_does_not_alias_in_a_large_box():
    noise = np.random.default_rng(0).integers(0, 256, (500, 500), np.uint8)
    assert crop(noise, np.array([0, 0, 500, 500]), 100).std() < noise.std() / 4


def test_a_drift_on_dated_boxes_counts_from_the_first(tmp_path):
    path, start = tmp_path / "boxes.csv", 1_700_000_000
    path.write_text(f"time,x,y,w,h\n{start},0,0,9,9\n{start + 100},0,0,9,9\n")
    file = RoleFile(path, "boxes", offset=Fraction(-start), drift=Fraction(1, 1000))
    boxes = Boxes.read(path).on_video_clock(file, RoleFile(path, "video"))
    np.testing.assert_allclose(boxes.when, [0, 100.1], atol=1e-5)

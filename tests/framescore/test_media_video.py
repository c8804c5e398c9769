from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from framescore.errors import InputError
from framescore.media import video as video_module
from framescore.media.video import CutDetector, Video, write_video

STEP = 4


def numbered(count):
    """Frames whose brightness is their number."""
    return [np.full((32, 48), STEP * number, np.uint8) for number in range(count)]


def numbers_in(frames):
    return [None if frame is None else round(frame.mean() / STEP) for frame in frames]


def encode(path, frames, milliseconds=None, rotation=0, codec="libx264", options=None, x264=""):
    with av.open(str(path), "w", options=options or {}) as container:
        settings = {"crf": "10", "x264-params": x264}
        stream = container.add_stream(codec, 25, settings if codec == "libx264" else {})
        stream.cctx.height, stream.cctx.width = frames[0].shape
        if milliseconds is not None:
            stream.cctx.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, "gray")
            frame = frame.reformat(format="yuv420p", dst_color_range="MPEG")
            if milliseconds is not None:
                frame.pts, frame.time_base = int(milliseconds[number]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "mov", "ts", "h264"])
def test_every_container_gives_each_frame_once_and_in_order(tmp_path, suffix):
    video = Video.open(encode(tmp_path / f"clip.{suffix}", numbered(40)))
    assert (video.rate, video.width, video.height) == (25, 48, 32)
    assert numbers_in(video.frames()) == list(range(40))


def test_what_is_written_is_read_back(tmp_path):
    frames = [np.pad(frame, ((0, 1), (0, 1)), "edge") for frame in numbered(60)]
    write_video(tmp_path / "clip.mp4", frames, Fraction(30000, 1001))
    video = Video.open(tmp_path / "clip.mp4")
    assert video.rate == Fraction(30000, 1001)
    assert numbers_in(video.frames()) == list(range(60))


@pytest.mark.parametrize("seed", range(4))
def test_a_variable_rate_gives_the_nearest_frame_in_time(tmp_path, seed):
    rng = np.random.default_rng(seed)
    milliseconds = np.cumsum([0, *rng.choice([22, 34, 34, 70], 49)])
    rate = Fraction(int(rng.choice([10, 20, 50])))
    video = Video.open(encode(tmp_path / "phone.mp4", numbered(50), milliseconds))
    found = numbers_in(video.frames(rate))
    times = 1000 * np.arange(len(found)) / float(rate)
    assert found == np.abs(times[:, None] - milliseconds).argmin(axis=1).tolist()
    assert abs(times[-1] - milliseconds[-1]) <= 1000 / rate + 34


def test_a_long_pause_between_frames_is_a_gap(tmp_path):
    milliseconds = [*range(0, 400, 40), *range(2400, 2800, 40)]
    found = numbers_in(Video.open(encode(tmp_path / "a.mp4", numbered(20), milliseconds)).frames())
    assert found[:10] == list(range(10)) and found[60:] == list(range(10, 20))
    assert set(found[16:54]) == {None}


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_the_rotation_tag_is_applied_as_opencv_does(tmp_path, degrees):
    image = np.zeros((32, 48), np.uint8)
    image[:8, :16] = 250
    path = encode(tmp_path / "phone.mp4", [image] * 3, rotation=degrees)
    expected = cv2.VideoCapture(str(path)).read()[1][..., 0]
    video = Video.open(path)
    assert (video.height, video.width) == expected.shape == np.rot90(image, degrees // 90).shape
    assert np.abs(next(video.frames()).astype(int) - expected).mean() < 2


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})],
)
def test_a_truncated_file_is_refused(tmp_path, name, options):
    noise = list(np.random.default_rng(0).integers(0, 256, (75, 32, 48), np.uint8))
    path = encode(tmp_path / name, noise, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}.*(truncated|complete)"):
        Video.open(path)


@pytest.mark.parametrize("content", [b"", b"time,x\n0,1\n", None])
def test_what_is_no_video_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match="cannot be read as a video"):
        Video.open(tmp_path / "a.mp4")


def test_absurd_sizes_and_times_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="true rate"):
        Video.open(encode(tmp_path / "a.mkv", numbered(3), [0, 40, 10**9]))
    monkeypatch.setattr(video_module, "MAX_SIDE_PIXELS", 40)
    with pytest.raises(InputError, match="48x32"):
        Video.open(encode(tmp_path / "a.mp4", numbered(3)))


def test_a_cut_is_found_and_a_pan_is_not():
    rng = np.random.default_rng(0)
    scenes = [cv2.resize(rng.integers(0, 256, (10, 30), np.uint8), (300, 100)) for _ in range(2)]
    shifts = np.cumsum(np.minimum(np.arange(20), 6))
    frames = [scene[:, shift : shift + 100] for scene in scenes for shift in shifts // 3]
    detector = CutDetector()
    assert [number for number, frame in enumerate(frames) if detector.is_cut(frame)] == [20]


def test_a_real_variable_rate_file_keeps_its_duration(shared_data):
    video = Video.open(shared_data / "faces" / "face_noface.mov")
    assert len(video.frame_numbers()) / video.rate == pytest.approx(6.42, abs=0.05)


def test_frames_whose_stamps_are_in_stored_order_all_come_out_in_order(tmp_path):
    """As when an AVI with B-frames is copied into an MP4."""
    with av.open(encode(tmp_path / "a.mp4", numbered(40), x264="b-adapt=0:scenecut=0")) as source:
        packets = [packet for packet in source.demux() if packet.size]
        assert [p.pts for p in packets] != sorted(p.pts for p in packets)
        with av.open(tmp_path / "b.mp4", "w") as copy:
            stream, first = copy.add_stream_from_template(source.streams[0]), packets[0].dts
            for packet in packets:
                packet.pts = packet.dts = packet.dts - first
                packet.stream = stream
                copy.mux(packet)
    assert numbers_in(Video.open(tmp_path / "b.mp4").frames()) == list(range(40))

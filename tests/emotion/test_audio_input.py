import math
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from emotion.audio.source import read_audio
from emotion.frontend.source import FrontEnd
from framescore.errors import InputError
from framescore.media.sample_rate import resample_chunks
from framescore.media.sound import probe
from framescore.media.video import Video
from framescore.recordings.recording import Recording
from framescore.role_files import RoleFile


def sweep(rate, seconds=2.0):
    """A chirp has one position at which it matches itself, so it shows any delay."""
    times = np.arange(round(rate * seconds)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 * times + 300 * times**2))).astype(np.float32)


def read(path, key=None, rate=8000):
    return np.concatenate(list(read_audio(RoleFile(path, "audio", key), rate)))


def error_db(samples, expected):
    inside = slice(800, len(expected) - 800)
    return 20 * np.log10(np.std(samples[inside] - expected[inside]) / np.std(expected))


def encode(path, codec, pieces, rate=48000, video=False, options=None):
    """Write ``(start in seconds, (channels, samples))`` pieces, beside a video that starts at 0."""
    with av.open(str(path), "w", options=options) as container:
        if video:
            pictures = container.add_stream("mpeg4", 10, width=32, height=32)
        if pieces:
            layout = "mono" if len(pieces[0][1]) == 1 else "stereo"
            sound = container.add_stream(codec, rate, layout=layout)
        if video:
            for _ in range(20):
                black = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                container.mux(pictures.encode(black))
            container.mux(pictures.encode())
        for start, samples in pieces:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", layout)
            frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start * rate)
            container.mux(sound.encode(frame))
        if pieces:
            container.mux(sound.encode())
    return path


@pytest.mark.parametrize(
    ("format", "subtype", "rate"),
    [
        ("WAV", "PCM_U8", 11025),
        ("WAV", "PCM_16", 16000),
        ("WAVEX", "PCM_24", 96000),
        ("WAV", "FLOAT", 44100),
        ("WAV", "ULAW", 8000),
        ("WAV", "ALAW", 8000),
        ("RF64", "PCM_16", 6000),
        ("FLAC", "PCM_16", 22050),
        ("NIST", "PCM_16", 16000),
        ("NIST", "ULAW", 8000),
        ("AIFF", "PCM_16", 16000),
    ],
)
def test_uncompressed_formats_are_known_by_content(tmp_path, format, subtype, rate):
    path = tmp_path / "misnamed.dat"
    soundfile.write(path, sweep(rate), rate, subtype, format=format)
    samples = read(path)
    assert (samples.dtype, len(samples)) == (np.float32, 16000)
    assert error_db(samples, sweep(8000)) < -33


@pytest.mark.parametrize(
    ("name", "codec", "video"),
    [("a.mp3", "mp3", False), ("a.m4a", "aac", False), ("a.mp4", "aac", True)],
)
@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_lossy_formats_have_no_encoder_delay(tmp_path, name, codec, video, rate):
    samples = read(encode(tmp_path / name, codec, [(0, sweep(rate)[None])], rate, video))
    assert abs(len(samples) - 16000) < 200
    assert error_db(samples, sweep(8000)) < -20


def test_a_sound_track_that_starts_late_or_has_a_gap_keeps_the_videos_clock(tmp_path):
    piece = np.full((1, 24000), 0.5, np.float32)
    path = encode(tmp_path / "a.mkv", "pcm_s16le", [(0.25, piece), (1.25, piece)], video=True)
    edges = np.flatnonzero(np.diff(read(path) > 0.25, append=False)) / 8000
    np.testing.assert_allclose(edges, [0.25, 0.75, 1.25, 1.75], atol=0.002)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.nist", "a.m4a", "indexed_first.m4a"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5])
def test_empty_and_truncated_files_are_refused_by_name(tmp_path, name, share):
    path = tmp_path / name
    if path.suffix == ".m4a":
        options = {"movflags": "faststart"} if name.startswith("indexed") else None
        encode(path, "aac", [(0, sweep(48000)[None])], options=options)
    else:
        soundfile.write(path, sweep(16000), 16000)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=name):
        read(path)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp3", "mp3"),
        ("a.opus", "libopus"),
        ("a.webm", "libopus"),
        ("a.mka", "flac"),
        ("a.aac", "aac"),
        ("a.aiff", "pcm_s16be"),
        ("a.au", "pcm_s16be"),
        ("a.caf", "pcm_s16le"),
        ("a.w64", "pcm_s16le"),
        ("a.avi", "pcm_s16le"),
    ],
)
def test_a_stream_is_read_whole_and_refused_once_truncated(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, [(0, sweep(48000, 5)[None])])
    assert len(read(path)) == pytest.approx(40000, abs=400)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        read(path)


def test_an_mp3_that_states_no_length_is_not_judged_by_an_estimate(tmp_path):
    """Its first frames are small, so its bit rate suggests a far longer file."""
    samples = np.append(np.zeros(96000), np.random.default_rng(0).normal(0, 0.1, 96000))
    soundfile.write(tmp_path / "a.mp3", samples, 48000, bitrate_mode="VARIABLE")
    (tmp_path / "a.mp3").write_bytes((tmp_path / "a.mp3").read_bytes().replace(b"Xing", bytes(4)))
    assert len(read(tmp_path / "a.mp3")) == pytest.approx(32000, abs=800)


def test_a_sound_track_may_end_before_its_video(tmp_path):
    path = encode(tmp_path / "a.mkv", "flac", [(0, sweep(48000, 0.5)[None])], video=True)
    assert len(read(path)) == 4000


def stamped(path, samples, seconds):
    """Store 20 ms packets at 8 kHz with the given timestamps."""
    packets = samples.astype(np.float32).reshape(-1, 1, 160)
    return encode(path, "pcm_f32le", list(zip(seconds, packets, strict=True)), 8000)


@pytest.mark.parametrize("speed", [0.99, 1.002, 1.01])
def test_sound_that_runs_fast_or_slow_keeps_to_the_containers_clock(tmp_path, speed):
    clock = np.arange(240_000) / 8000 / speed  # each sample holds its own true time
    found = read(stamped(tmp_path / "a.mkv", clock, clock[::160]))
    error = found - np.arange(len(found)) / 8000
    assert np.abs(error[found > 0]).max() < 0.025
    assert len(found) / 8000 == pytest.approx(30 / speed, abs=0.025)


def test_jittering_timestamps_lose_no_sound(tmp_path):
    samples, late = sweep(8000, 4), np.arange(200) % 10 * 0.004
    found = read(stamped(tmp_path / "a.mkv", samples, np.arange(200) / 50 + late[::-1]))
    np.testing.assert_array_equal(found[found != 0], samples[samples != 0])


def test_timestamps_that_start_again_lose_no_sound(tmp_path):
    path = encode(tmp_path / "a.ts", "mp2", [(0, sweep(48000)[None])])
    once = len(read(path))
    path.write_bytes(path.read_bytes() * 2)
    assert len(read(path)) == 2 * once


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW"])
@pytest.mark.parametrize("format", ["WAV", "RF64"])
def test_a_wav_is_read_to_its_real_end_whatever_size_it_states(tmp_path, format, subtype):
    path = tmp_path / "a.wav"
    soundfile.write(path, sweep(8000), 8000, subtype, format=format)
    whole, expected = path.read_bytes(), read(path)
    start = whole.index(b"data") + 8
    size, at = len(whole) - start, 28 if format == "RF64" else start - 4
    for stated in (0, size // 4, size - 120, size + 44):
        path.write_bytes(whole[:at] + struct.pack("<I", stated) + whole[at + 4 :])
        np.testing.assert_array_equal(read(path), expected)
        assert probe(path).seconds == pytest.approx(2, abs=0.02)


def test_an_unfinished_wav_may_end_within_a_sample(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, sweep(8000), 8000)
    whole = path.read_bytes()
    for size in (4097, 8193, 16385, 20001):
        path.write_bytes(whole[:4] + bytes(4) + whole[8:40] + bytes(4) + whole[44 : 44 + size])
        assert len(read(path)) == size // 2


@pytest.mark.parametrize("tail", [b"LIST\4\0\0\0INFO", b"iXML\2\0\0\0<>", b"TAG" + b"x" * 125])
def test_what_follows_a_wavs_samples_is_not_sound(tmp_path, tail):
    path = tmp_path / "a.wav"
    soundfile.write(path, sweep(8000)[:-1], 8000, "ULAW")
    path.write_bytes(path.read_bytes() + tail)
    assert len(read(path)) == 15999


@pytest.mark.parametrize("suffix", ["ul", "al", "sw", "raw", "pcm"])
def test_raw_samples_are_refused_as_their_rate_is_unknown(tmp_path, suffix):
    path = tmp_path / f"call.{suffix}"
    soundfile.write(path, sweep(8000), 8000, "ULAW", format="RAW")
    with pytest.raises(InputError, match="rate is unknown"):
        read(path)
    soundfile.write(path, sweep(8000), 8000, format="WAV")
    assert len(read(path)) == 16000


def test_a_relative_name_with_a_colon_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("take10:30.mp4")
    encode(path.absolute(), "aac", [(0, sweep(48000)[None])], video=True)
    assert len(read(path)) == pytest.approx(16000, abs=200)
    assert len(list(Video.open(path).frames())) == 20


def test_tags_in_another_encoding_do_no_harm(tmp_path):
    path = encode(tmp_path / "a.mp3", "mp3", [(0, sweep(48000)[None])])
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe9\xff\xe8\xfc"))
    assert len(read(path)) == pytest.approx(16000, abs=400)


@pytest.mark.parametrize("declared_bytes", [0xFFFFFFFF, 0x7FFFFFFF])
def test_a_wav_written_to_a_pipe_is_not_taken_for_truncated(tmp_path, declared_bytes):
    path = tmp_path / "piped.wav"
    soundfile.write(path, sweep(8000), 8000)
    whole = path.read_bytes()
    path.write_bytes(whole[:40] + struct.pack("<I", declared_bytes) + whole[44:])
    assert len(read(path)) == 16000


def test_a_flac_written_to_a_pipe_is_read_to_its_end(tmp_path):
    path = tmp_path / "piped.flac"
    soundfile.write(path, sweep(8000), 8000)
    whole = path.read_bytes()
    path.write_bytes(whole[:22] + bytes(4) + whole[26:])
    np.testing.assert_allclose(read(path), sweep(8000), atol=1e-4)


def test_what_is_not_audio_gets_a_reason(tmp_path):
    (tmp_path / "notes.wav").write_text("time,arousal\n0,1\n")
    header = b"NIST_1A\n   1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\nend_head\n"
    (tmp_path / "call.sph").write_bytes(header.ljust(1024) + b"ajkg" + bytes(999))
    soundfile.write(tmp_path / "nothing.wav", np.zeros(0), 8000)
    soundfile.write(tmp_path / "nan.wav", np.array([0, np.nan] * 400), 8000, "FLOAT")
    soundfile.write(tmp_path / "slow.wav", np.zeros(400), 2)
    encode(tmp_path / "mute.mp4", None, [], video=True)
    reasons = {
        "notes.wav": "not a readable audio",
        "call.sph": "sph2pipe",
        "nothing.wav": "no samples",
        "nan.wav": "NaN",
        "slow.wav": "2 Hz",
        "mute.mp4": "no sound track",
        "absent.wav": "No such file",
    }
    for name, reason in reasons.items():
        with pytest.raises(InputError, match=f"{name}.*{reason}"):
            read(tmp_path / name)


@pytest.mark.parametrize("name", ["call.wav", "call.m4a"])
def test_a_key_picks_one_side_of_a_call(tmp_path, name):
    path, sides = tmp_path / name, np.stack([sweep(8000), sweep(8000)[::-1]])
    if path.suffix == ".wav":
        soundfile.write(path, sides.T, 8000)
    else:
        encode(path, "aac", [(0, sides)], rate=8000)
    for key, side in {"0": 0, "1": 1, "left": 0, "B": 1}.items():
        assert error_db(read(path, key), sides[side]) < -15
    for key in ("2", "-1", "agent"):
        with pytest.raises(InputError, match="numbered from 0"):
            read(path, key)
    with pytest.raises(InputError, match=r"different sounds.*audio_key"):
        read(path)
    parts = FrontEnd().parts(Recording.of_files("call", audio=path))
    assert [(part.id, part.files["audio"].key) for part in parts] == [
        ("call_0", "0"),
        ("call_1", "1"),
    ]
    assert FrontEnd().parts(parts[1]) == [parts[1]]


@pytest.mark.parametrize(("gain", "kept"), [(1, 1), (0.5, 0.75), (0, None), (-0.5, 1)])
def test_only_channels_with_the_same_sound_are_one_person(tmp_path, gain, kept):
    path = tmp_path / "stereo.wav"
    soundfile.write(path, sweep(8000)[:, None] * [1, gain], 8000)
    if kept:
        assert error_db(read(path), sweep(8000) * kept) < -60
    else:
        with pytest.raises(InputError, match="different sounds"):
            read(path)


RATE_PAIRS = [(16000, 8000), (44100, 8000), (44101, 8000), (8000, 16000), (7999, 16000)]


@pytest.mark.parametrize(("rate", "to_rate"), RATE_PAIRS)
def test_resampling_gives_the_signal_at_the_new_times(rate, to_rate):
    resampled = np.concatenate(list(resample_chunks([sweep(rate)], rate, to_rate)))
    assert error_db(resampled, sweep(to_rate)) < -65


@pytest.mark.parametrize(("hertz", "lowest", "highest"), [(3700, 0.99, 1.01), (4300, 0, 5e-4)])
def test_resampling_keeps_the_filter_banks_band_and_drops_aliases(hertz, lowest, highest):
    tone = np.sin(2 * np.pi * hertz * np.arange(44100) / 44100)
    resampled = np.concatenate(list(resample_chunks([tone], 44100, 8000)))
    assert lowest <= resampled[500:-500].std() / tone.std() <= highest


@pytest.mark.parametrize(("rate", "to_rate"), RATE_PAIRS)
def test_resampling_does_not_depend_on_the_chunks(rate, to_rate):
    random = np.random.default_rng(0)
    for length in (1, 7, *random.integers(100, 5000, 6)):
        samples = random.normal(size=length).astype(np.float32)
        chunks = np.split(samples, np.sort(random.integers(0, length, 30)))
        whole = np.concatenate(list(resample_chunks([samples], rate, to_rate)))
        assert len(whole) == math.ceil(Fraction(int(length) * to_rate, rate))
        np.testing.assert_array_equal(
            np.concatenate(list(resample_chunks(chunks, rate, to_rate))), whole
        )

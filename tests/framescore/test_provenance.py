"""A recording is recognised however its files were saved, and other people are not."""

import gzip
import hashlib
from dataclasses import replace

import av
import numpy as np
import pandas as pd
import pytest
import soundfile
from support import crossval, edited, fit, lightning, smooth_noise, write_table

import emotion
import speechdet
from framescore import InputError, Recording
from framescore.media.video import write_video
from framescore.recordings import content, fingerprints
from framescore.recordings.cache import Cache
from framescore.recordings.provenance import overlap, record, refuse_copies, refuse_overlap
from framescore.recordings.recording import Seen
from framescore.role_files import Layout, RoleFile
from framescore.specs import digest

SOURCES = [
    emotion.EdaFeatures(),
    emotion.FeatureTable(),
    emotion.AcousticStatistics(),
    speechdet.Trajectories(),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def row(name, **files):
    """Each file is a path, or a path and a key."""
    pairs = {role: f if isinstance(f, tuple) else (f, None) for role, f in files.items()}
    paths = Recording.of_files(name, **{role: path for role, (path, _) in pairs.items()}).files
    return Recording(name, name, name, {r: replace(f, key=pairs[r][1]) for r, f in paths.items()})


def same(one, other):
    """Whether the leak check and the check for copies, which must agree, take them for one."""
    seen = record([one], SOURCES, "train", Cache())
    is_known = bool(overlap(seen, [other], SOURCES, {"train"}, Cache()))
    try:
        refuse_copies([[one], [other]], SOURCES, Cache())
    except InputError as error:
        assert is_known and f"{one.id} and {other.id}" in str(error)
    else:
        assert not is_known
    return is_known


def noise(seed, frames=200, channels=1):
    return smooth_noise(np.random.default_rng(seed), frames, channels, sigma=2).round(4)


def film(path, seed):
    """Films that open with the same black second."""
    frames = np.random.default_rng(seed).integers(0, 255, (30, 32, 32), np.uint8)
    frames[:10] = 0
    write_video(path, frames, 10)


@pytest.mark.parametrize("seed", range(3))
def test_a_table_is_known_however_it_is_saved(seed, tmp_path):
    write_table("a.csv", 10, eda=5 + noise(seed)[:, 0])
    text, table = (tmp_path / "a.csv").read_text(), pd.read_csv("a.csv")
    (tmp_path / "crlf.csv").write_bytes(text.replace("\n", "\r\n").encode())
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode()))
    table.to_csv("semi.csv", sep=";", decimal=",", index=False)
    table.assign(time=table.time + 60, other=noise(9)).to_csv("more.tsv", sep="\t", index=False)
    for saved in (("a.csv", "eda"), "crlf.csv", "a.csv.gz", "semi.csv", "more.tsv"):
        assert same(row("a", eda="a.csv"), row("b", eda=saved)), saved
    assert not same(row("a", eda="a.csv"), row("b", eda=("more.tsv", "other")))


def test_the_same_file_is_known_under_another_layout():
    write_table("a.csv", 10, x=noise(0)[:, 0], y=noise(1)[:, 0])
    chosen = row("b", features="a.csv").with_layouts({"features": Layout(columns=["x"])})
    assert same(row("a", features="a.csv"), chosen)


def test_sound_is_known_in_any_lossless_format_and_channel():
    samples = (3000 * noise(0, 8000, 2)).astype(np.int16)
    soundfile.write("a.flac", samples[:, 0], 8000)
    soundfile.write("float.wav", samples[:, 0] / 2**15, 8000, "FLOAT")
    soundfile.write("call.wav", samples, 8000)
    soundfile.write("opens_alike.wav", np.append(samples[:-9, 0], samples[-9:, 1]), 8000)
    for saved in ("float.wav", ("a.flac", "0"), ("call.wav", "left")):
        assert same(row("a", audio="a.flac"), row("b", audio=saved)), saved
    assert not same(row("a", audio=("call.wav", "0")), row("b", audio=("call.wav", "1")))
    assert not same(row("a", audio="a.flac"), row("b", audio="opens_alike.wav"))


@pytest.mark.parametrize("suffix", ["mkv", "ts", "mov"])
def test_a_video_is_known_in_another_container(suffix, tmp_path):
    film(tmp_path / "a.mp4", 0), film(tmp_path / "other.mp4", 1)
    with av.open("a.mp4") as old, av.open(f"b.{suffix}", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in filter(lambda packet: packet.size, old.demux(video=0)):
            packet.stream = stream
            new.mux(packet)
    assert same(row("a", video="a.mp4"), row("b", video=f"b.{suffix}"))
    assert not same(row("a", video="a.mp4"), row("b", video="other.mp4"))


def test_people_in_one_video_stay_apart_and_are_known_beside_their_tracks(tmp_path):
    film(tmp_path / "a.mp4", 0), film(tmp_path / "other.mp4", 1)
    lines = ["1,1,0,0,16,32\n", "1,2,16,0,16,32\n"]
    for name, text in {"both": "".join(lines), "left": lines[0], "right": lines[1]}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    np.save("tracks.npy", noise(0, 5, 436)), np.save("theirs.npy", noise(1, 5, 436))
    np.savetxt("tracks.txt.gz", noise(0, 5, 436), delimiter="\t")

    def person(name, **files):
        return row(name, video="a.mp4", **files)

    first = person("a", boxes=("both.txt", "1"))
    assert same(first, person("b", boxes="left.txt"))
    assert same(first, person("b", boxes=("both.txt", "1"), trajectories="tracks.npy"))
    assert same(person("a"), person("b", trajectories="tracks.npy"))
    assert same(first, person("b")) and same(first, person("a", boxes="right.txt"))
    assert same(row("a", trajectories="tracks.npy"), row("b", trajectories="tracks.txt.gz"))
    assert not same(first, person("b", boxes=("both.txt", "2")))
    assert not same(person("a", boxes="left.txt"), person("b", boxes="right.txt"))
    assert not same(person("a", trajectories="tracks.npy"), person("b", trajectories="theirs.npy"))
    assert not same(first, row("b", video="other.mp4", boxes=("both.txt", "1")))


def test_content_that_never_changes_identifies_nobody(tmp_path):
    write_table("flat.csv", 10, eda=np.full(100, 2.0))
    soundfile.write("silent.wav", np.zeros(8000), 8000)
    write_video(tmp_path / "black.mp4", np.zeros((10, 32, 32), np.uint8), 10)
    (tmp_path / "none.txt").write_text("")
    files = {"eda": "flat.csv", "audio": "silent.wav", "video": "black.mp4"}
    assert not same(*(row(name, trajectories="none.txt", **files) for name in "ab"))


def test_hashes_follow_their_formula_on_every_machine(tmp_path):
    write_table("a.csv", 4, eda=[1.5, -0.0, np.nan, 2])
    channel = hashlib.sha256(bytes.fromhex("0000c03f 00000000 00000040")).hexdigest()[:32]
    expected = hashlib.sha256(channel.encode()).hexdigest()[:32]
    assert content.table(RoleFile(tmp_path / "a.csv", "eda")) == [expected]


def test_a_file_is_decoded_once_for_all_processes(monkeypatch):
    write_table("a.csv", 10, eda=noise(77)[:, 0])
    first = record([row("a", eda="a.csv")], SOURCES, "train", Cache("cache"))
    monkeypatch.setattr(fingerprints, "_hashes", {})
    monkeypatch.setattr(content, "table", None)
    assert record([row("a", eda="a.csv")], SOURCES, "train", Cache("cache")) == first


def test_checkpoints_of_0_2_refuse_what_they_refused(tmp_path):
    write_table("a.csv", 10, eda=noise(0)[:, 0])
    stored = hashlib.sha256((tmp_path / "a.csv").read_bytes()).hexdigest()
    seen = [Seen("old", "old", "train", digest([stored, ["eda"]]))]
    with pytest.raises(InputError, match=r"subject new \(the same files as old\)"):
        refuse_overlap(seen, [row("new", eda=("a.csv", "eda"))], SOURCES, {"train"}, Cache())


def test_recurring_names_are_pointed_out_once(capsys):
    for seed in range(4):
        write_table(f"{seed}.csv", 10, eda=noise(100 + seed)[:, 0])
    seen = record([row("a", eda="0.csv"), row("b", eda="1.csv")], SOURCES, "train", Cache())
    for fold in (row("c", eda="2.csv"), row("a", eda="2.csv"), row("b", eda="3.csv")):
        refuse_overlap(seen, [fold], SOURCES, {"train"}, Cache())
    printed = capsys.readouterr()
    assert not printed.out and printed.err.count("\n") == 1 and "named a." in printed.err


def test_commands_refuse_resaved_copies_before_training(skin, tmp_path):
    def resaved(rows):
        for name, path in zip(rows.id, rows.eda, strict=True):
            (tmp_path / f"{name}.csv").write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        names = rows.id + "_again"
        return rows.assign(id=names, subject=names, group=names, eda=rows.id + ".csv")

    def both(column, values):
        def change(rows):
            parts = zip((rows, resaved(rows)), values, strict=True)
            return pd.concat([p.assign(group=p.id, **{column: value}) for p, value in parts])

        return edited(skin, tmp_path / "both.csv", change)

    with pytest.raises(InputError, match="person01 and person01_again"):
        crossval("emotion/eda", both("fold", "ab"), tmp_path / "folds")
    assert not (tmp_path / "folds").exists()
    with pytest.raises(InputError, match="person01 and person01_again"):
        fit("emotion/eda", both("split", ["train", "val"]), tmp_path)
    model = fit("emotion/eda", skin, tmp_path)
    copies = edited(skin, tmp_path / "copies.csv", resaved)
    with pytest.raises(InputError, match="the same files as person01"):
        lightning("test", copies, tmp_path, "--config=emotion/eda", f"--ckpt_path={model}")

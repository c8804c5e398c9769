import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pytest

from framescore import files
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.recordings.cache import Cache
from framescore.recordings.examples import prepare
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.role_files import RoleFile
from framescore.stream import Stream

READS = []
HELD, RELEASED = threading.Event(), threading.Event()


@dataclass(frozen=True)
class Numbers(Source):
    """One chunk for each line of a file."""

    factor: float = 1

    roles = ("eda",)

    def read(self, recording):
        path = recording.files["eda"].path
        READS.append(path)
        for line in path.read_text().split():
            if line == "full":
                raise OSError(errno.ENOSPC, "No space left on device")
            if line == "bad":
                raise InputError(f"{path}: bad")
            if line == "stall":  # the first reader is held up, and then fails
                if not HELD.is_set():
                    HELD.set()
                    RELEASED.wait(60)
                    raise OSError("gone")
                continue
            yield Stream(np.array([[float(line) * self.factor]]), 2)


def recording_of(path, text):
    path.write_text(text)
    return Recording.of_files(path.stem, eda=path)


def test_results_follow_content_settings_and_version(tmp_path, monkeypatch):
    def load(source, recording):
        return Cache(tmp_path / "cache").load(source, recording).values[:, 0].tolist()

    READS.clear()
    first = recording_of(tmp_path / "a.txt", "1 2")
    assert (
        load(Numbers(), first) == load(Numbers(), recording_of(tmp_path / "b.txt", "1 2")) == [1, 2]
    )
    assert len(READS) == 1
    assert load(Numbers(3), first) == [3, 6]
    assert load(Numbers(), recording_of(tmp_path / "a.txt", "1 5")) == [1, 5]
    monkeypatch.setattr(Numbers, "version", 2, raising=False)
    load(Numbers(), first)
    assert len(READS) == 4


def test_offset_and_drift_map_the_clock(tmp_path):
    recording = recording_of(tmp_path / "a.txt", "1 2 3")
    file = replace(recording.files["eda"], offset=Fraction(10), drift=Fraction(1, 100))
    stream = Cache(tmp_path / "cache").load(Numbers(), replace(recording, files={"eda": file}))
    np.testing.assert_allclose(stream.times, [10, 10.505, 11.01])


def test_a_drift_on_dates_counts_from_the_first(tmp_path):
    file = RoleFile(tmp_path, "eda", offset=Fraction(2), drift=Fraction(50, 10**6))
    dated = file.on_clock(Stream(np.zeros((2, 1)), Fraction(1, 1000), 1_700_000_000))
    np.testing.assert_allclose(dated.times - 1_700_000_000, [2, 1002.05], atol=1e-5)
    assert file.on_clock(Stream(np.zeros((2, 1)), 1, 1000)).start == Fraction("1002.05")


@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES])
def test_a_folder_that_cannot_be_written_is_named_with_a_remedy(tmp_path, monkeypatch, code):
    def refuse(path, *_, **__):
        raise OSError(code, os.strerror(code), str(path))

    recording = recording_of(tmp_path / "a.txt", "1")
    with pytest.raises(OSError, match=r"^\[Errno.*a\.txt"), files.atomic(tmp_path / "b.csv"):
        refuse(tmp_path / "a.txt")  # an input's fault is not the output's
    monkeypatch.setenv("FRAMESCORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(OSError, match=r"cache: cannot write.*writable.*FRAMESCORE_CACHE"):
        Cache().fill(Numbers(), [[recording]])
    with pytest.raises(OSError, match=r"b\.csv: cannot write.*another folder"):
        files.write_text(tmp_path / "out" / "b.csv", "")


def test_a_full_disk_leaves_nothing_to_trust(tmp_path):
    cache = Cache(tmp_path / "cache")
    with pytest.raises(OSError, match=r"cache: cannot write \(No space.*Free some.*cache_dir"):
        cache.load(Numbers(), recording_of(tmp_path / "a.txt", "1 full"))
    assert not list(cache.folder.iterdir())


def test_two_runs_can_store_the_same_entry(tmp_path):
    recording, source = recording_of(tmp_path / "a.txt", "1 2"), Numbers()
    one, other = Cache(tmp_path / "cache"), Cache(tmp_path / "cache")
    pending = one.pending(source, [recording])
    other.load(source, recording)
    assert one.fill(source, pending) == []
    assert one.load(source, recording).values.sum() == 3
    assert len(list(one.folder.iterdir())) == 1


def test_every_bad_file_is_named_at_once(tmp_path):
    texts = {"a": "bad", "b": "1", "c": "bad"}
    recordings = [
        recording_of(tmp_path / f"{n}.txt", f"{i} {t}") for i, (n, t) in enumerate(texts.items())
    ]
    with pytest.raises(InputError, match=r"a\.txt: bad\n.*c\.txt: bad"):
        prepare(recordings, Cache(tmp_path / "cache"), {"x": Numbers()}, {})


def test_clearing_spares_other_files(tmp_path, capsys):
    Cache(tmp_path).load(Numbers(), recording_of(tmp_path / "a.txt", "1"))
    (tmp_path / ("0" * 32)).mkdir()
    run(["cache", f"--cache_dir={tmp_path}", "--clear"])
    assert "1 entries" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0" * 32, "a.txt"]


def test_jobs_share_the_files_and_take_over_from_one_that_fails(tmp_path):
    texts = ["1 stall", "2", "3"]
    recordings = [recording_of(tmp_path / f"{n}.txt", text) for n, text in enumerate(texts)]
    source, cache = Numbers(), Cache(tmp_path / "cache")
    groups = cache.pending(source, recordings)
    READS.clear()
    with ThreadPoolExecutor() as pool:
        stalled = pool.submit(Cache(cache.folder).fill, source, groups)
        assert HELD.wait(60)
        assert cache.fill(source, groups, wait=False) == []
        assert cache.pending(source, recordings) == groups[:1]
        waiting = pool.submit(cache.fill, source, groups)
        with pytest.raises(TimeoutError):
            waiting.result(timeout=1.5)
        RELEASED.set()
        assert waiting.result() == [] and isinstance(stalled.exception(), OSError)
    assert [path.stem for path in READS] == ["0", "1", "2", "0"]
    assert sorted(cache.folder.iterdir()) == sorted(cache.entries()) and len(cache.entries()) == 3


def test_a_filled_cache_leaves_a_fit_nothing_to_read(badges, tmp_path, monkeypatch):
    common = ["--config=speechdet/accel", f"--data.manifest={badges}"]
    run(["cache", "--fill", *common, f"--cache_dir={tmp_path / 'cache'}"])
    assert len(Cache(tmp_path / "cache").entries()) == 2 * 9
    monkeypatch.setattr(Cache, "_compute", lambda *_: pytest.fail("it was not cached"))
    folders = [f"--data.cache_dir={tmp_path / 'cache'}", f"--trainer.default_root_dir={tmp_path}"]
    run(["fit", *common, *folders, "--trainer.max_epochs=1"])


def test_a_large_file_is_hashed_again_only_if_it_changes(tmp_path, monkeypatch):
    def hash_in_a_new_process():
        files._hashes.clear()
        return files.content_hash(path, notes)

    path, notes, reads, read = tmp_path / "video", tmp_path / "notes", [], files._hash
    monkeypatch.setattr(files, "_hash", lambda path: reads.append(path) or read(path))
    path.write_bytes(bytes(2**22))
    first = hash_in_a_new_process()
    assert not notes.exists()  # it could still change within one tick of the clock
    monkeypatch.setattr(files, "_SETTLING_SECONDS", -1)
    assert hash_in_a_new_process() == hash_in_a_new_process() == first and len(reads) == 2
    before = path.stat()
    path.write_bytes(b"x" * 2**22)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` does
    assert hash_in_a_new_process() != first


def test_any_chunks_reason_is_the_loaded_streams(tmp_path):
    class Masked(Numbers):
        def read(self, recording):
            for reason in ("", "not worn", ""):
                yield Stream(np.zeros((1, 1)), 2, reason=reason)

    recording = recording_of(tmp_path / "a.txt", "1")
    assert Cache(tmp_path / "cache").load(Masked(), recording).reason == "not worn"
    assert Cache(tmp_path / "cache").load(Numbers(2), recording).reason == ""

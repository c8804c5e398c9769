import pytest

from framescore.commands.main import run
from framescore.errors import InputError
from framescore.recordings.manifest import read_manifest

ACCEL, TURNS = "time,x,y,z\n0,1,2,3\n1,2,3,1\n", "start,end\n1,2\n"
RATERS, CURVE = "time;a;b\n0;1;2\n1;2;1\n", "time,value\n0,1\n1,0\n"


def imported(root, files, *options):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    run(["import", "folder", str(root), f"--out={root / 'manifest.csv'}", *options])
    return {
        row.id: {role: file.path.relative_to(root).as_posix() for role, file in row.files.items()}
        for row in read_manifest(root / "manifest.csv")
    }


@pytest.mark.parametrize(
    ("accel", "labels", "video"),
    [
        ("accel/{}.csv", "labels/{}.csv", "videos/{}.MP4"),
        ("{}/Acceleration.csv", "{}/speaking.csv", "{}/video.mp4"),
        ("{}_accel.csv", "{}.labels.csv", "{}.mp4"),
        ("acc-{}.csv", "labels_{}.csv", "video_{}.mov"),
        ("badges/{}.csv", "coded/{}.csv", "camera/{}.avi"),
    ],
)
def test_files_are_matched_by_name(accel, labels, video, tmp_path):
    ids, forms = ["2", "007", "7", "10", "p_73"], {"accel": accel, "labels": labels, "video": video}
    texts = {"accel": ACCEL, "labels": TURNS, "video": ""}
    files = {form.format(name): texts[role] for name in ids for role, form in forms.items()}
    expected = {name: {role: form.format(name) for role, form in forms.items()} for name in ids}
    assert imported(tmp_path, files | {"README.txt": "Notes.", "accel/._2.csv": ""}) == expected
    assert imported(tmp_path, {}, "--overwrite") == expected


def test_columns_and_company_tell_the_rest(tmp_path, capsys):
    files = {"train/arousal/a.csv": RATERS, "train/valence/a.csv": CURVE, "test/b.wav": ""}
    files |= {"test/b.TextGrid": "", "train/a.csv": "time,ECG,EDA\n0,1,2\n", "odd.csv": CURVE}
    assert imported(tmp_path, files) == {
        "a": {"arousal_raters": "train/arousal/a.csv", "valence": "train/valence/a.csv"}
        | {"ecg": "train/a.csv", "eda": "train/a.csv"},
        "b": {"audio": "test/b.wav", "phones": "test/b.TextGrid"},
    }
    assert [row.split for row in read_manifest(tmp_path / "manifest.csv")] == ["train", "test"]
    assert "odd.csv" in capsys.readouterr().out


def test_two_files_for_one_cell_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"day1/7\.wav and .*day2/7\.wav would both be the audio"):
        imported(tmp_path, {"day1/7.wav": "", "day2/7.wav": ""})


def test_rated_segments_are_not_taken_for_speaking_turns(tmp_path):
    files = {
        "a.csv": "start,end,dominance\n0,1,3\n",
        "b_arousal.csv": "start,end,value\n0,1,3\n",
        "emotion/c.csv": "start,end,label\n0,1,anger\n",
        "emotion/d.csv": "time,valence\n0,1\n1,2\n",
    }
    for name, text in files.items():
        (path := tmp_path / "corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    run(["import", "folder", str(tmp_path / "corpus"), f"--out={tmp_path / 'm.csv'}"])
    roles = [list(row.files) for row in read_manifest(tmp_path / "m.csv")]
    assert roles == [["dominance"], ["arousal"], ["emotion"], ["valence"]]


def test_every_name_of_a_split_is_one_as_a_folder_too(tmp_path):
    imported(tmp_path, {"Training/a/audio.wav": "", "validation/b.wav": "", "testing/c.wav": ""})
    splits = {row.id: row.split for row in read_manifest(tmp_path / "manifest.csv")}
    assert splits == {"a": "train", "b": "val", "c": "test"}

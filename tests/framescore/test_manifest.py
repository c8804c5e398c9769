import unicodedata
from fractions import Fraction

import pytest

from framescore.errors import InputError
from framescore.recordings.manifest import read_manifest

PLAIN = (
    "id,subject,group,split,fold,accel,accel_offset,accel_drift,labels,labels_key\n"
    "007,007,,train,1,a/007.csv,-1.5,5e-05,turns.csv,2\n"
    "7,7,,dev,2,,,,turns.csv,10\n"
)


def read(tmp_path, content):
    path = tmp_path / "manifest.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifest(path)


SAME = {
    "plain": PLAIN,
    "Excel in German": "\ufeff"
    + PLAIN.replace(",", ";").replace("1.5", "1,5").replace("\n", "\r\n").replace("a/", "a\\"),
    "tabs under a title": "Study 2, first wave\n\n" + PLAIN.replace(",", "\t"),
    "header in words": PLAIN.replace("id,subject", " ID , Subject ").replace("_key", " Key"),
    "padded, with blank rows": PLAIN.replace(",", " , ").replace("\n", "\n\n") + ",,,\n",
    "from R": PLAIN.replace(",,,,", ",NA,NA,NA,").replace(",,", ",NA,"),
    "from pandas": PLAIN.replace(",2\n", ",2.0\n").replace(",1,", ",1.0,"),
    "notes": PLAIN.replace("key\n", "key,notes\n").replace(",2\n", ',2,"a; b,\nc; d"\n'),
}


@pytest.mark.parametrize("form", SAME)
def test_ways_of_saving_give_the_same_recordings(tmp_path, form):
    first, second = read(tmp_path, SAME[form])
    described = [(r.id, r.subject, r.group, r.split, r.fold) for r in (first, second)]
    assert described == [("007", "007", "007", "train", "1"), ("7", "7", "7", "val", "2")]
    accel = first.files["accel"]
    assert accel.path == tmp_path / "a" / "007.csv"
    assert (accel.offset, accel.drift) == (Fraction(-3, 2), Fraction(1, 20_000))
    assert list(second.files) == ["labels"]
    assert [r.files["labels"].key for r in (first, second)] == ["2", "10"]


def test_one_name_typed_on_two_systems_is_one_subject(tmp_path):
    rows = read(tmp_path, f"id,subject\na,Zoë\nb,{unicodedata.normalize('NFD', 'Zoë')}\n")
    assert {row.group for row in rows} == {"Zoë"}


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Søren Müller", "cp1252"), ("田中さん", "cp932"), ("Zoë", "utf-16"), ("👩‍🔧 ✅", "utf-8")],
)
def test_encodings(tmp_path, name, encoding):
    assert read(tmp_path, f"id,subject\na,{name}\n".encode(encoding))[0].subject == name


def test_an_id_may_begin_with_a_percent_sign(tmp_path):
    rows = read(tmp_path, "id,subject\n%a,1\n% a remark\nb,2\n% c,3\n")
    assert [row.id for row in rows] == ["%a", "b", "% c"]


REFUSED = {
    "no subject column": "id,accel\n1,a.csv\n",
    "it has no rows": "id,subject\n",
    "'gruop' would be ignored": PLAIN.replace("group", "gruop"),
    "'label' would be ignored": PLAIN.replace("labels,", "label,"),
    "'accel_(2)' would be ignored": PLAIN.replace("labels,", "accel,"),
    "line 4: the row has no id or no subject": PLAIN + "8\n",
    "id 'a' is on several rows": "id,subject\na,1\nA,2\n",
    "cannot name a score file": "id,subject\n../a,1\n",
    "split 'trian'": PLAIN.replace("train", "trian"),
    "subject '1' is in several groups": "id,subject,group\na,1,x\nb,1,y\n",
    "group '1' is in several folds": "id,subject,fold\na,1,0\nb,1,1\n",
    "group '1' is in several splits": "id,subject,split\na,1,\nb,1,test\n",
    "P1, p1 differ only in letter case": "id,subject\na,P1\nb,p1\n",
    "decimals or thousands": PLAIN.replace("-1.5", '"1,500"'),
    "'1e999999999'. Give a number": PLAIN.replace("-1.5", "1e999999999"),
    "A drift is in seconds a second": PLAIN.replace("5e-05", "50"),
    "line 2 has more cells": PLAIN.replace("-1.5", "-1,5"),
    "cannot be used": "id,subject\na,Zo\x1b\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_faults_are_named(tmp_path, cause):
    with pytest.raises(InputError, match=r"manifest\.csv") as refusal:
        read(tmp_path, REFUSED[cause])
    assert cause in str(refusal.value)

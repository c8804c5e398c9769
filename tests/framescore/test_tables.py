import csv
import gzip
import io

import numpy as np
import pytest

from framescore.errors import InputError
from framescore.role_files import Layout, RoleFile
from framescore.tables import reading
from framescore.tables.reading import read_table
from framescore.tables.signals import read_signal
from framescore.tables.text import MAX_COLUMNS

PLAIN = "time,x,y\n0.0,0.125,-1.5\n0.5,0.25,1009.25\n1.0,-0.5,2.5\n1.5,0.75,3.5\n"
VALUES = [[0.125, -1.5], [0.25, 1009.25], [-0.5, 2.5], [0.75, 3.5]]
BODY = PLAIN.partition("\n")[2]
COMMAS = PLAIN.replace(",", ";").replace(".", ",")


def quoted(text, separator):
    rows = (line.split(separator) for line in text.splitlines())
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def read(tmp_path, content, **layout):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_signal(RoleFile(path, "features", layout=Layout(**layout)))


def use_blocks(monkeypatch, size):
    monkeypatch.setattr(reading, "_BLOCK_SIZE", size)
    monkeypatch.setattr(reading, "_BLOCK_SIZE_A_COLUMN", 0)


SAME = {
    "semicolons and decimal commas": COMMAS,
    "tabs and decimal commas": COMMAS.replace(";", "\t"),
    "quoted decimal commas": quoted(COMMAS, ";"),
    "everything quoted": quoted(PLAIN, ","),
    "aligned with spaces": "  " + PLAIN.replace(",", "   ").replace("\n", " \n  "),
    "byte-order mark": "\ufeff" + PLAIN,
    "Excel's Unicode Text": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": PLAIN.encode("utf-16-le"),
    "thousands commas": PLAIN.replace("1009.25", '"1,009.25"'),
    "thousands points": COMMAS.replace("1009", "1.009"),
    "an accountant's signs": PLAIN.replace("-1.5", "(1.5)").replace("-0.5", "0.5-"),
    "title": "Session 4, chest sensor\n\n" + PLAIN,
    "title over semicolons": "Session 4, chest sensor;;\n" + COMMAS,
    "settings with numbers": "Rate,2,2\nStart,10:00,\n" + PLAIN,
    "Windows-1252 title": "Übung 1\n".encode("cp1252") + PLAIN.encode(),
    "Excel's separator line": "sep=;\n" + COMMAS,
    "NumPy's header": "# time x y\n" + BODY.replace(",", " "),
    "padded upper-case header": " TIME , X ,Y \n" + BODY,
    "groups above and units below": ",Body,\ntime,x,y\ns,-,g\n" + BODY,
    "blank rows": PLAIN.replace("\n", "\n\n", 3) + "  \n,,\n,,\n",
    "a row of separators": PLAIN.replace("\n1.0", "\n,,\n1.0"),
    "comments": PLAIN.replace("\n1.0", "\n# paused, then resumed\n1.0"),
    "last row cut short": PLAIN + "2.0,0.3",
    "last row cut in its time": PLAIN + "2",
    "zeros from a power cut": PLAIN + "\0" * 50,
    "no last line end": PLAIN.strip(),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "CRCRLF": PLAIN.replace("\n", "\r\r\n"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators but for the header": "time,x,y\n" + BODY.replace("\n", ",\n"),
    "typographic minus": PLAIN.replace("-", "\N{MINUS SIGN}"),
    "notes on some rows": "time,x,y,note\n" + BODY.replace("2.5", '2.5,"a, ""b""\nc"'),
    "pandas' index": ",time,x,y\n" + "".join(f"{i},{r}\n" for i, r in enumerate(BODY.split())),
}


@pytest.mark.parametrize("form", SAME)
def test_ways_of_saving_give_the_same_stream(tmp_path, form):
    stream = read(tmp_path, SAME[form])
    assert (stream.names, stream.rate, stream.start) == (("x", "y"), 2, 0)
    assert stream.values.tolist() == VALUES


REFUSED = {
    "the file is empty": "\n",
    "has no rows": "time,x,y\n",
    "line 2 of column 'x' holds '#DIV/0!'": PLAIN.replace("0.125", "#DIV/0!"),
    "line 2 of column 'x' holds '5 mV'": "time,x,y\n0,5 mV,1\n1,6 mV,2\n2,5 mV,1\n",
    "'1,502', whose mark may separate": 'time,x\n0.5,"1,502"\n1.5,987\n',
    "'1.502', whose mark may separate": "time;x\n0,5;1.502\n1,5;987\n",
    "line 3 has fewer cells": PLAIN.replace("0.25,1009.25", "1009.25"),
    "line 4 has more cells": PLAIN.replace("-0.5", "-0,5"),
    "line 3 opens a quote": PLAIN.replace("0.25", '"0.25', 1),
    "header names 3 columns, but line 2 has 6": "time,x,y\n" + BODY.replace(".", ","),
    "line 6 of column 'time' holds 'time'": PLAIN + PLAIN,
    "limit of 20,000 columns": "1," * (MAX_COLUMNS + 1) + "1\n",
    "wider than the limit": "x" * 10**7,
    "before its @data line": "@relation a\n@attribute x numeric\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_doubtful_file_is_refused_with_its_name_and_the_cause(tmp_path, cause):
    with pytest.raises(InputError, match=r"table\.csv") as refusal:
        read(tmp_path, REFUSED[cause])
    assert cause in str(refusal.value)


def test_a_bad_first_row_is_not_taken_for_a_header(tmp_path):
    with pytest.raises(InputError, match="line 1 of column '1' holds 'ERR'"):
        read(tmp_path, "15,ERR,7\n12,5,8\n14,6,9\n", rate_hz=2)


def test_whole_numbers_are_a_header_only_if_there_is_no_other(tmp_path):
    assert read(tmp_path, "0,1,2\n.5,2,3\n1,4,5\n", rate_hz=2).values[0].tolist() == [0.5, 2, 3]
    assert read(tmp_path, "time,x,y\n0,1,2\n.5,2,3\n1,4,5\n").values[0].tolist() == [1, 2]


def test_one_column_of_decimal_commas(tmp_path):
    stream = read(tmp_path, "gsr\n1,5\n2\n1,25\n", rate_hz=2)
    assert stream.values.tolist() == [[1.5], [2], [1.25]]


def test_without_times_a_missing_sample_keeps_its_place_or_is_queried(tmp_path):
    assert read(tmp_path, "x\nNaN\n1\nNA\n2\n", rate_hz=2).valid.tolist() == [0, 1, 0, 1]
    for text in ("x\n1\n\n2\n", 'x\n1\n""\n2\n', "x,y\n1,2\n,\n3,1\n", "Title\nx,y\n,\n1,2\n"):
        with pytest.raises(InputError, match="line 3 is empty"):
            read(tmp_path, text, rate_hz=2)


def test_gzip_whole_and_cut(tmp_path):
    path, packed = tmp_path / "table.csv.gz", gzip.compress(PLAIN.encode())
    path.write_bytes(packed)
    assert read_signal(RoleFile(path, "features")).values.tolist() == VALUES
    path.write_bytes(packed[:-12])
    with pytest.raises(InputError, match="cannot be read"):
        read_table(path)


@pytest.mark.parametrize("form", ["{:.4f}", "{:.18e}", "{:+.6G}", "{!r}", "{:.0f}", "{:25.22f}"])
def test_numbers_agree_with_python(tmp_path, form, monkeypatch):
    use_blocks(monkeypatch, 999)
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-30, 30, (300, 3))
    written = [[form.format(number) for number in row] for row in numbers.tolist()]
    path = tmp_path / "numbers.csv"
    path.write_text("a,b,c\n" + "\n".join(map(",".join, written)))
    table = read_table(path)
    found = np.stack([table.numbers(name) for name in "abc"], axis=1)
    np.testing.assert_allclose(found, np.array(written, float), rtol=2e-15)


@pytest.mark.parametrize("seed", range(12))
def test_text_agrees_with_the_csv_module(tmp_path, seed, monkeypatch):
    use_blocks(monkeypatch, 64)
    rng = np.random.default_rng(seed)
    letters = np.array(list("ab0.,;\t\"'é \n"))
    rows = [["x" + "".join(rng.choice(letters, 5)) + "y" for _ in range(3)] for _ in range(60)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=",;\t"[seed % 3], lineterminator=("\n", "\r\n")[seed % 2])
    writer.writerows([["id", "b", "c"], *[["p", "q", "r"]] * 200, *rows])
    path = tmp_path / "text.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_table(path, text=True).cells.to_numpy().tolist()[200:] == rows


def test_words_far_down_a_column_are_found(tmp_path, monkeypatch):
    use_blocks(monkeypatch, 256)
    text = "time,x\n" + "".join(f"{i},{'off' if i == 700 else i % 7}\n" for i in range(900))
    with pytest.raises(InputError, match="line 702 of column 'x' holds 'off'"):
        read(tmp_path, text)
    assert np.flatnonzero(~read(tmp_path, text, missing=["OFF"]).valid).tolist() == [700]


def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path):
    rng = np.random.default_rng(0)
    samples = [s if isinstance(s, bytes) else s.encode() for s in SAME.values()]
    noise = np.frombuffer(b"\n\r\t ,;\"'.-e#%:09x\0\xff", np.uint8)
    outcomes = set()
    for _ in range(300):
        data = np.frombuffer(samples[rng.integers(len(samples))], np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.choice(noise, 2)
        try:
            outcomes.add(read(tmp_path, data[: rng.integers(2 * len(data))].tobytes()).values.ndim)
        except InputError as error:
            outcomes.add(str(error).startswith(str(tmp_path)))
    assert outcomes == {2, True}


def test_a_file_far_larger_than_its_size_on_disk(tmp_path, monkeypatch):
    use_blocks(monkeypatch, 512)
    path = tmp_path / "table.csv.gz"
    path.write_bytes(gzip.compress(b"x,y\n" + b"1,2\n3,4\n5,6\n" * 2000))
    assert read_table(path).cells.to_numpy().tolist() == [[1, 2], [3, 4], [5, 6]] * 2000

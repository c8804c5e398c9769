import numpy as np
import pytest

from framescore.errors import InputError
from framescore.role_files import RoleFile
from framescore.tables.textgrid import read_tier, read_tiers

LABELS = ["", "a", "ʃʰ", 'he said "no"', '"', "two\nlines", 'ends "quoted"\nand goes on', "x = 1"]


def textgrid(tiers, short):
    """Praat's text forms, from its manual. A tier of pairs is a point tier."""

    def field(name, value):
        value = '"' + value.replace('"', '""') + '"' if isinstance(value, str) else value
        return f"{value}" if short else f"{name} = {value} "

    def heading(text):
        return [] if short else [text]

    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += [field("xmin", 0), field("xmax", 99), "<exists>" if short else "tiers? <exists> "]
    lines += [field("size", len(tiers)), *heading("item []: ")]
    for number, (name, entries) in enumerate(tiers.items(), 1):
        points = bool(entries) and len(entries[0]) == 2
        kind, keys = ("points", "number mark") if points else ("intervals", "xmin xmax text")
        lines += heading(f"    item [{number}]:")
        lines += [field("class", "TextTier" if points else "IntervalTier"), field("name", name)]
        lines += [field("xmin", 0), field("xmax", 99), field(f"{kind}: size", len(entries))]
        for place, entry in enumerate(entries, 1):
            lines += [*heading(f"        {kind} [{place}]:"), *map(field, keys.split(), entry)]
    return "\n".join(lines)


def saved(folder, text, key=None, encoding="utf-8"):
    (folder / "a.TextGrid").write_bytes(text.encode(encoding))
    return RoleFile(folder / "a.TextGrid", "phones", key)


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_every_form_gives_back_what_was_written(tmp_path, short, encoding):
    rng = np.random.default_rng(0)
    for newline in ("\n", "\r\n") * 5:
        edges = rng.uniform(0.01, 1, 13).cumsum().round(5).tolist()
        phones = list(zip(edges, edges[1:], rng.choice(LABELS, 12).tolist(), strict=False))
        text = textgrid({"beats": [(1.0, "x")], "none": [], "the 2nd": phones}, short)
        mark = "\ufeff" if encoding == "utf-16-be" else ""
        file = saved(tmp_path, mark + text.replace("\n", newline), encoding=encoding)
        assert read_tiers(file) == [("none", []), ("the 2nd", phones)]


@pytest.mark.parametrize("short", [False, True])
def test_negative_and_tiny_times(tmp_path, short):
    phones = [(-0.5, -0.1, "a"), (-0.1, 2e-05, "b"), (2e-05, 1.0, "c")]
    assert read_tier(saved(tmp_path, textgrid({"phones": phones}, short))) == phones


def test_a_tier_is_chosen_by_key_or_by_its_usual_name(tmp_path):
    text = textgrid({"words": [(0, 1, "cat")], "Phones": [(0, 1, "k")]}, short=False)
    assert read_tier(saved(tmp_path, text, "words"), ["phones"]) == [(0, 1, "cat")]
    assert read_tier(saved(tmp_path, text), ["phones"]) == [(0, 1, "k")]
    for key in (None, "states"):
        with pytest.raises(InputError, match=r"'words', 'Phones'.*phones_key"):
            read_tier(saved(tmp_path, text, key))


@pytest.mark.parametrize("short", [False, True])
def test_a_file_cut_anywhere_is_refused(tmp_path, short):
    text = textgrid({"phones": [(0, 1.5, "a"), (1.5, 2, "b")]}, short).rstrip()
    for length in range(len(text)):
        with pytest.raises(InputError, match=r"a\.TextGrid"):
            read_tiers(saved(tmp_path, text[:length]))


def test_real_tiers_are_contiguous(shared_data):
    for path in sorted((shared_data / "phones").rglob("*.TextGrid"))[::20]:
        phones = read_tier(RoleFile(path, "phones"), ["phones", "phone"])
        starts, ends, labels = zip(*phones, strict=True)
        assert any(labels) and np.allclose(starts[1:], ends[:-1])

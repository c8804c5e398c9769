"""`report`: results, side by side, on one offline HTML page."""

from argparse import ArgumentParser
from pathlib import Path

from framescore.errors import InputError
from framescore.files import write_text
from framescore.report.page import SIGNATURE, render
from framescore.report.sections import read_sections


def run(command: str, args: list[str]) -> None:
    parser = ArgumentParser(
        prog=f"framescore {command}", description="Show and compare results on one HTML page."
    )
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="DIR", help="the folder of a run, sweep or paper"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="default: report.html in the first DIR"
    )
    options = parser.parse_intermixed_args(args)
    out = options.out or options.folders[0] / "report.html"
    if out.exists() and not _is_report(out):
        raise InputError(f"{out}: it exists, and is not an earlier report. Choose another `--out`.")
    write_text(out, render(read_sections(options.folders)))
    print(f"The report is in {out}")


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE

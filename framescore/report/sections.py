"""Which of the folders given are compared with each other."""

from collections.abc import Sequence
from pathlib import Path

from framescore.registry import is_label_role
from framescore.report.folders import Run, Section, read_folder

_TASKS = {"auc": "Speaking", "ccc": "Emotion"}


def read_sections(folders: Sequence[Path]) -> list[Section]:
    """A section for each paper and sweep. A run joins the first with its task and data."""
    unique = {folder.resolve(): folder for folder in folders}
    parts = list(map(read_folder, unique.values(), _short_names(list(unique))))
    sections = [part for part in parts if part.citation]
    shown = {run.folder.resolve() for section in sections for run in section.runs}
    for part in parts:
        if part.citation:
            continue
        if part.sweeps:
            part.title = f"Sweep of {part.sweeps[0].setting}"
            sections.append(part)
        elif (run := part.runs[0]).folder.resolve() not in shown:
            homes = (s for s in sections if s.runs and all(same_data(run, r) for r in s.runs))
            if home := next(homes, None):
                home.runs.append(run)
                home.simulated |= part.simulated
            else:
                part.title = f"{_TASKS[run.metric]} on {len(run.rows)} recordings"
                sections.append(part)
    return sections


def same_data(first: Run, second: Run) -> bool:
    """Whether two runs had one task, the same recordings and groups, and the same label files."""
    if first.metric != second.metric or first.rows.keys() != second.rows.keys():
        return False
    for one in first.rows.values():
        other = second.rows[one.id]
        roles = filter(is_label_role, one.files.keys() & other.files.keys())
        if (one.subject, one.group) != (other.subject, other.group) or any(
            one.files[role][1] != other.files[role][1] for role in roles
        ):
            return False
    return True


def _short_names(folders: list[Path]) -> list[str]:
    """The shortest ending of each path that tells it from the others."""

    def name(folder: Path) -> str:
        for depth in range(1, len(folder.parts)):
            if sum(other.parts[-depth:] == folder.parts[-depth:] for other in folders) == 1:
                return "/".join(folder.parts[-depth:])
        return str(folder)

    return list(map(name, folders))

"""What was found, gathered by kind so that each remedy is said once."""

from dataclasses import dataclass
from textwrap import fill

_LISTED_WARNINGS = 8


@dataclass(frozen=True)
class Problem:
    """One kind of finding. A fault would stop or spoil training; anything else is a warning."""

    title: str
    remedy: str
    is_fault: bool = False


class Findings:
    def __init__(self) -> None:
        self.cases: dict[Problem, dict[str, None]] = {}

    def add(self, problem: Problem, case: str, matters: bool = True) -> None:
        """Record one case. A fault in a file that the model never reads does not matter."""
        if problem.is_fault and not matters:
            problem = Problem(f"{problem.title}, in files this model does not read", problem.remedy)
        self.cases.setdefault(problem, {})[case] = None

    @property
    def faults(self) -> int:
        return sum(len(cases) for problem, cases in self.cases.items() if problem.is_fault)

    def __str__(self) -> str:
        blocks = []
        for problem in sorted(self.cases, key=lambda problem: not problem.is_fault):
            cases = list(self.cases[problem])
            if not problem.is_fault and len(cases) > _LISTED_WARNINGS + 1:
                cases[_LISTED_WARNINGS:] = [f"and {len(cases) - _LISTED_WARNINGS} more"]
            lines = [f"{'FAULT' if problem.is_fault else 'warning'}: {problem.title}"]
            lines += [f"  - {case}" for case in cases]
            lines += [fill(problem.remedy, 100, initial_indent="  ", subsequent_indent="  ")]
            blocks.append("\n".join(lines).rstrip())
        return "\n\n".join(blocks) or "Nothing wrong was found."

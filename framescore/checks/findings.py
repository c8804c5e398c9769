"""What was found, gathered by kind so that each remedy is said once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from textwrap import fill

_LISTED_CASES = 8


@dataclass(frozen=True)
class Problem:
    """One kind of finding. A fault would stop or spoil training; anything else is a warning."""

    title: str
    remedy: str
    is_fault: bool = False


class Findings:
    """The cases of each problem, in the order in which they were found."""

    def __init__(self) -> None:
        self.cases: dict[Problem, dict[str, None]] = {}

    def add(self, problem: Problem, case: str, is_used: bool = True) -> None:
        """Record one case. A fault in a file that the model never reads is only a warning."""
        if problem.is_fault and not is_used:
            problem = Problem(f"{problem.title}, in files this model does not read", problem.remedy)
        self.cases.setdefault(problem, {})[case] = None

    @property
    def faults(self) -> int:
        return sum(len(cases) for problem, cases in self.cases.items() if problem.is_fault)

    def __str__(self) -> str:
        blocks = []
        for problem in sorted(self.cases, key=lambda problem: not problem.is_fault):
            lines = [f"{'FAULT' if problem.is_fault else 'warning'}: {problem.title}"]
            lines += [f"  - {case}" for case in _abridged(self.cases[problem], problem.is_fault)]
            lines += [fill(problem.remedy, 100, initial_indent="  ", subsequent_indent="  ")]
            blocks.append("\n".join(lines).rstrip())
        return "\n\n".join(blocks) or "Nothing wrong was found."


def _abridged(cases: Iterable[str], by_cause: bool) -> Iterator[str]:
    """The first few cases and a count of the rest. ``by_cause`` does so for each cause apart."""
    alike = defaultdict(list)
    for case in cases:
        # A case is "what: cause", and a cause is known by its first words outside quotes.
        cause = re.sub(r"'[^']*'|\(.*|\S*[\d/\\]\S*", "", case.partition(": ")[2]).split()[:2]
        alike[tuple(cause) if by_cause else ()].append(case)
    for same in alike.values():
        if len(same) > _LISTED_CASES + 1:
            same[_LISTED_CASES:] = [f"and {len(same) - _LISTED_CASES} more like these"]
        yield from same

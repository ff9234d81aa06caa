"""Running subjects in turn, and summing up their times."""

import json
import os
import signal
import statistics
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path("build")


@dataclass(frozen=True)
class Settings:
    backends: Sequence[str]
    threads: Sequence[int]
    rounds: int
    # Only workloads whose name holds this.
    match: str
    # On the same disk as the build, since a cold open's writing is part of its time.
    scratch: Path


class Subject:
    """A process that answers each line with a line of JSON. It is stopped between turns, so that it cannot spin."""

    def __init__(self, command: Sequence[object], environment: Mapping[str, object] | None = None) -> None:
        variables = {**os.environ, **{name: str(value) for name, value in (environment or {}).items()}}
        words = [str(word) for word in command]
        self.process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables)
        self.greeting = self._answer()

    def _answer(self) -> dict[str, Any]:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"{self.process.args!r} failed")
        self.process.send_signal(signal.SIGSTOP)
        return dict(json.loads(line))

    def ask(self, line: str) -> dict[str, Any]:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        print(line, file=self.process.stdin, flush=True)
        return self._answer()

    def __enter__(self) -> "Subject":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()


def take_turns(subjects: Sequence[Subject], line: str, turns: int) -> list[list[dict[str, Any]]]:
    """Each subject's answers. The order flips at every turn, so that a drift favours nobody."""
    answers: list[list[dict[str, Any]]] = [[] for _ in subjects]
    for turn in range(turns):
        for index in range(len(subjects))[:: -1 if turn % 2 else 1]:
            answers[index].append(subjects[index].ask(line))
    return answers


def ratios(numerators: Iterable[float], denominators: Iterable[float]) -> list[float]:
    return [top / bottom for top, bottom in zip(numerators, denominators, strict=True)]


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and the quartiles in brackets."""
    low, middle, high = statistics.quantiles(values, n=4, method="inclusive") if len(values) > 1 else [values[0]] * 3
    return f"{middle:.{digits}f} ({low:.{digits}f}{' to ' if low < 0 else '-'}{high:.{digits}f})"


def median(values: Iterable[float], digits: int = 1) -> str:
    return f"{statistics.median(values):.{digits}f}"


def print_heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)

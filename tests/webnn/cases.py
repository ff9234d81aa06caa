"""Writing cases in the WebNN suite's format, and running them."""

import json
import re
from pathlib import Path

import numpy as np
from cli.driver import BUILD, Command


def described(values: np.ndarray, constant=False) -> dict:
    def element(value):
        return value if values.dtype.kind == "f" and np.isfinite(value) else str(value)

    data = [element(value) for value in values.ravel().tolist()]
    return {"data": data, "descriptor": {"shape": values.shape, "dataType": values.dtype.name}, "constant": constant}


class Case:
    """A graph of many operators. The style says what becomes of the arrays among their arguments.

    They are "inputs", "constants", one input and then "weights", or inputs that are used only "inside" the graph.
    """

    def __init__(self, name: str, tolerance: float = 0, style: str = "inputs") -> None:
        self.graph = {"inputs": {}, "operators": [], "expectedOutputs": {}}
        self.json = {"name": name, "tolerance": {"metric": "ATOL", "value": tolerance}, "graph": self.graph}
        self.style, self.has_input = style, False

    def argument(self, value):
        if isinstance(value, dict):
            return {key: self.argument(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.argument(item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        name = f"input{len(self.graph['inputs'])}"
        # A vendor may convert at the edge of a graph otherwise than it does inside.
        inside = self.style == "inside" and value.size > 2
        constant = self.style == "constants" or (self.style == "weights" and self.has_input)
        self.has_input = True
        self.graph["inputs"][name] = described(np.flip(value) if inside else value, constant)
        return self.apply("reverse", name) if inside else name

    def apply(self, operator: str, *arguments, results=None):
        self.has_input = False
        listed = [{"argument": self.argument(value)} for value in arguments]
        name = f"{operator}.{len(self.graph['operators'])}"
        names = [f"{name}.{index}" for index in range(results)] if results else name
        self.graph["operators"].append({"name": operator, "arguments": listed, "outputs": names})
        return names

    def expect(self, expected, operator: str, *arguments) -> None:
        many = isinstance(expected, list)
        names = self.apply(operator, *arguments, results=len(expected) if many else None)
        for name, values in zip(names, expected, strict=True) if many else [(names, expected)]:
            values = np.asarray(values)
            if self.style == "inside" and values.size > 1:
                name, values = self.apply("reverse", name), np.flip(values)
            self.graph["expectedOutputs"][name] = described(values)


def run_folder(folder: Path, *flags: str) -> tuple[int, list[str]]:
    """How many passed, and the lines about the others."""
    result = Command(Path.cwd(), BUILD / "bin/webnn-conformance")(folder, *flags, codes=(0, 1))
    *lines, last = result.out.splitlines()
    passed, failed, skipped = map(int, re.fullmatch(r"(\d+) passed, (\d+) failed, (\d+) skipped", last).groups())
    assert len(lines) == failed + skipped
    assert result.code == (failed > 0)
    return passed, lines


def run_cases(cases: list[dict], *flags: str) -> list[str]:
    Path("cases").mkdir(exist_ok=True)
    Path("cases/cases.json").write_text(json.dumps({"tests": cases}))
    passed, lines = run_folder(Path("cases"), *flags)
    assert passed + len(lines) == len(cases)
    return lines

"""Runs the programs of the build under test."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RABBET_BUILD", ROOT / "build")).resolve()
UNDER_ASAN = "address" in os.environ.get("RABBET_SANITIZE", "")
FULL = bool(os.environ.get("RABBET_TEST_FULL"))
only_in_full = pytest.mark.skipif(not FULL, reason="slow or large; it is for ./dev test --full")
only_in_plain_full = pytest.mark.skipif(not FULL or UNDER_ASAN, reason="it is for ./dev test --full, without ASan")
# Those that take ONNX, and all that run here.
BACKENDS = ["onnxruntime", "openvino"]
ALL_BACKENDS = ["onnxruntime", "litert", "openvino"]
NO_RUNTIMES = {f"RABBET_{name.upper()}_LIB": "no-such-library.so" for name in ALL_BACKENDS}
COMMON_KEYS = {"backend", "device", "precision", "isolation", "rewrites", "cache", "runtime_load_ms", "open_ms"}
COMMON_KEYS |= {"check", "check_detail"}
ERROR, USAGE, DISAGREE = 1, 2, 3
PATIENCE_SECONDS = 300


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self) -> dict:
        def refuse(constant: str) -> None:
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)

    @property
    def rows(self) -> list[list[str]]:
        """The table on stdout, whose cells are at least two spaces apart."""
        return [[cell.strip() for cell in line.split("  ") if cell] for line in self.out.splitlines()]


class Command:
    def __init__(self, scratch: Path, program: Path = BUILD / "bin/rabbet") -> None:
        self.program = program
        self.cache = scratch / "cache"
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith("RABBET_")}
        self.environment |= {"HOME": str(scratch), "TMPDIR": str(scratch), "RABBET_CACHE_DIR": str(self.cache)}
        # Otherwise OpenVINO's thread library loads its parts with RTLD_DEEPBIND, which ASan refuses.
        if UNDER_ASAN:
            self.environment["TBB_ENABLE_SANITIZERS"] = "1"
        # By default a sanitizer exits with 1, which would pass for an ordinary error.
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
            self.environment[name] = f"{os.environ.get(name, '')}:exitcode=99"

    def start(self, *arguments, env=None, stdout=subprocess.PIPE, stderr=subprocess.PIPE) -> subprocess.Popen:
        words = [self.program, *map(str, arguments)]
        return subprocess.Popen(words, env=self.environment | (env or {}), stdout=stdout, stderr=stderr)

    def __call__(self, *arguments, codes=(0,), **settings) -> Result:
        """Checks the exit code, and that everything printed is UTF-8."""
        with self.start(*arguments, **settings) as process:
            try:
                out, err = process.communicate(timeout=PATIENCE_SECONDS)
            finally:
                process.kill()
        result = Result(process.returncode, (out or b"").decode(), err.decode())
        assert result.code in codes, f"{arguments} exited with {result.code}:\n{result.out}{result.err}"
        return result

    def json(self, *arguments, **settings) -> dict:
        return self(*arguments, "--json", **settings).json

    def error(self, *arguments, code=ERROR, **settings) -> str:
        """The message of a command that must fail."""
        result = self(*arguments, codes=[code], **settings)
        assert result.out == ""
        return result.err

    def outputs(self, *arguments, **settings) -> dict[str, np.ndarray]:
        """Runs a model, and reads its outputs back with NumPy."""
        report = self.json("run", *arguments, "--output-dir", "out", **settings)
        return {output["name"]: np.load(output["file"]) for output in report["outputs"]}


def output_of(*command, **settings) -> str:
    """The stdout of any other program, which must succeed."""
    words = list(map(str, command))
    result = subprocess.run(words, capture_output=True, text=True, timeout=10 * PATIENCE_SECONDS, **settings)
    assert result.returncode == 0, f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def shared_folder(name: str) -> Path:
    """A folder of the shared test data. Without it the test is skipped, except in CI."""
    folder = (ROOT / os.environ.get("RABBET_TEST_DATA", "../shared/data") / name).resolve()
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{folder} is missing; set RABBET_TEST_DATA")
    return folder


def assert_same(actual: np.ndarray, expected) -> None:
    """The same type, shape and values."""
    np.testing.assert_array_equal(actual, expected, strict=True)

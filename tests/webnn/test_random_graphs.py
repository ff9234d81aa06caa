"""Seeded random options: the real outputs have the inferred shapes, which the runner checks, and NumPy's values."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import Case, run_cases
from cli.driver import FULL, UNDER_ASAN
from reference import FAMILIES, Dice

pytestmark = pytest.mark.usefixtures("rabbet")
THOROUGH = FULL and not UNDER_ASAN
SEEDS = {
    "onnxruntime": 200 if THOROUGH else 12 if UNDER_ASAN else 40,
    "openvino": 100 if THOROUGH else 2 if UNDER_ASAN else 6,
}


def random_case(family, seed: int) -> dict:
    dtype = "float16" if seed % 5 == 1 else "float32"
    case = Case(f"seed {seed}", 8e-3 if dtype == "float16" else 1e-5, "constants" if seed % 7 == 5 else "inputs")

    def rounded(values):
        return np.asarray(values, dtype if np.asarray(values).dtype.kind == "f" else None)

    for expected, *use in family(Dice(seed, dtype)):
        case.expect([rounded(part) for part in expected] if isinstance(expected, list) else rounded(expected), *use)
    return case.json


@pytest.mark.parametrize("family", FAMILIES)
def test_random_uses_match_numpy(backend, family):
    cases = [random_case(family, seed) for seed in range(SEEDS[backend])]
    assert run_cases(cases, "--backend", backend, "--save", "saved") == []
    for file in Path("saved").iterdir():
        onnx.checker.check_model(file, full_check=True)

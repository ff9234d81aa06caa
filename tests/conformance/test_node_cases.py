"""ONNX's node cases: whatever a vendor passes when called directly passes through rabbet, cold and warm, unless the
node is of a kind that the vendor gets wrong. Nothing is silently wrong."""

import collections
import functools
import json
import multiprocessing
import random
import re
import subprocess
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import direct
import ml_dtypes
import numpy as np
import onnx
import pytest
from cli.driver import BUILD, DISAGREE, ERROR, FULL, UNDER_ASAN, only_in_plain_full
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

RABBET = BUILD / "bin/rabbet"
SAMPLE = 60
SEED = 3
KNOWN_FAULT = "it would get the .* wrong|it cannot do .* exactly|a negative pad is longer"
# Random numbers, and casts of floats that a narrow integer cannot hold.
UNDEFINED = "bernoulli|training_dropout|cast(like)?_FLOAT(16)?_to_U?INT[24]"

# OpenVINO exports the first wrongly, and a guard in the second's shapes would keep it from compiling.
ALWAYS = {"test_rotary_embedding", "test_attention_4d_causal_expanded"}


def uses_plain_tensors(case):
    values = [*case.model.graph.input, *case.model.graph.output]
    return all(
        v.type.HasField("tensor_type") and v.type.tensor_type.elem_type != onnx.TensorProto.STRING for v in values
    )


@functools.cache
def chosen_cases():
    np.random.seed(SEED)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = sorted(filter(uses_plain_tensors, collect_testcases()), key=lambda case: case.name)
    sampled = {case.name for case in random.Random(SEED).sample(cases, SAMPLE)}
    return [case for case in cases if (FULL and not UNDER_ASAN) or case.name in sampled | ALWAYS]


def write_case(case, folder):
    folder.mkdir()
    onnx.save(case.model, folder / "model.onnx")
    graph = case.model.graph
    for role, ports, values in zip(("input", "output"), (graph.input, graph.output), case.data_sets[0], strict=True):
        for index, (port, value) in enumerate(zip(ports, values, strict=False)):
            tensor = value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
            tensor.name = port.name
            onnx.save_tensor(tensor, folder / f"{role}_{index}.pb")


class Vendor:
    """Calls the vendor in another process, since some cases crash it."""

    def __init__(self, backend):
        self.backend = backend
        self.pool = None

    def outcome(self, case, folder):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.pool.submit(direct.outcome, self.backend, folder, case.rtol, case.atol).result()
        except BrokenProcessPool:
            self.pool = None
            return "failed"


def rabbet_problem(backend, case, folder):
    for outcome in ("miss", "hit"):
        command = [RABBET, "verify", folder / "model.onnx", "--data", folder, "--cache-dir", folder / "cache"]
        command += ["--backend", backend, "--threads=1", f"--rtol={case.rtol}", f"--atol={case.atol}", "--json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode == ERROR and re.search(KNOWN_FAULT, result.stderr):
            return None
        if result.returncode != 0:
            return f"{case.name}, cache {outcome}: exit {result.returncode}: {result.stderr}{result.stdout}"
        report = json.loads(result.stdout)
        if report["cache"] != outcome or report["unchecked"]:
            return f"{case.name}: expected a {outcome} with every output checked, got {report}"
        if "dropped" in report["check_detail"]:
            return f"{case.name}: a false alarm: {report['check_detail']}"
    return None


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_what_the_vendor_passes_passes_through_rabbet(backend, tmp_path):
    vendor = Vendor(backend)
    problems = {}
    for case in chosen_cases():
        folder = tmp_path / case.name
        write_case(case, folder)
        if vendor.outcome(case, folder) == "right":
            problems[case.name] = rabbet_problem(backend, case, folder)
    failed = [problem for problem in problems.values() if problem]
    print(f"{backend}: the vendor passes {len(problems)} of {len(chosen_cases())}; {len(failed)} fail through rabbet")
    assert len(problems) > len(chosen_cases()) / 2, "so few pass directly that the direct caller must be at fault"
    assert not failed, "\n".join(failed)


def is_rounding(actual, expected):
    """One step of an integer, or a few of a float at the size of the largest. A long sum, as in a DFT, may collect a
    millionth of that."""
    if actual.shape != expected.shape:
        return False
    if expected.dtype.kind in "iub":
        return np.abs(actual.astype("f8") - expected).max() <= (expected.dtype.itemsize <= 2 and expected.dtype != bool)
    epsilon = float(ml_dtypes.finfo(expected.dtype).eps)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1).astype("f8")
    return np.allclose(
        actual.astype("f8"),
        expected.astype("f8"),
        0,
        max(4 * epsilon, 1e-6 * (expected.dtype == "f4")) * largest,
        equal_nan=True,
    )


def result_through_rabbet(backend, case, folder):
    """One of right, rounded, wrong and failed."""
    command = [RABBET, "verify", folder / "model.onnx", "--data", folder, "--cache-dir", folder / "cache"]
    command += ["--backend", backend, "--threads=1"]
    code = subprocess.run([*command, f"--rtol={case.rtol}", f"--atol={case.atol}"], capture_output=True).returncode
    if code != DISAGREE:
        return "right" if code == 0 else "failed"
    command[1] = "run"
    result = subprocess.run([*command, "--output-dir", folder / "out", "--json"], capture_output=True)
    # A vendor's crash is a disagreement to verify, but it is not silent.
    if result.returncode != 0:
        return "failed"
    actual = [np.load(output["file"]) for output in json.loads(result.stdout)["outputs"]]
    expected = [numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(folder.glob("output_*.pb"))]
    return "rounded" if all(map(is_rounding, actual, expected)) else "wrong"


@only_in_plain_full
@pytest.mark.parametrize("backend", ["auto", "openvino"])
def test_nothing_is_silently_wrong(backend, tmp_path):
    results = collections.defaultdict(list)
    for case in chosen_cases():
        if not re.search(UNDEFINED, case.name):
            write_case(case, tmp_path / case.name)
            results[result_through_rabbet(backend, case, tmp_path / case.name)].append(case.name)
    print(backend, {result: len(names) for result, names in results.items()})
    assert results["wrong"] == []
    assert len(results["right"]) >= (0.87 if backend == "auto" else 0.6) * len(chosen_cases())

"""ONNX's node cases: whatever a vendor passes when called directly must pass through rabbet, cold and warm."""

import functools
import json
import multiprocessing
import random
import subprocess
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import direct
import numpy as np
import onnx
import pytest
from cli.driver import BUILD, DISAGREE, FULL, UNDER_ASAN, only_in_plain_full
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

RABBET = BUILD / "bin/rabbet"
SAMPLE = 60
SEED = 3

# OpenVINO exports the first wrongly, and cannot report the shape of the second's result.
ALWAYS = {"test_rotary_embedding", "test_einsum_scalar"}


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
        if result.returncode != 0:
            return f"{case.name}, cache {outcome}: exit {result.returncode}: {result.stderr}{result.stdout}"
        report = json.loads(result.stdout)
        if report["cache"] != outcome or report["unchecked"]:
            return f"{case.name}: expected a {outcome} with every output checked, got {report}"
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


def verify_against_reference(folder):
    command = [RABBET, "verify", folder / "model.onnx", "--data", folder, "--cache-dir", folder / "cache"]
    command += ["--backend=openvino", "--against=reference", "--threads=1"]
    return subprocess.run(command, capture_output=True, check=False).returncode


@only_in_plain_full
def test_verify_flags_what_openvino_gets_wrong_and_little_else(tmp_path):
    reference, vendor = Vendor("reference"), Vendor("openvino")
    codes = {"right": {}, "wrong": {}}
    for case in chosen_cases():
        folder = tmp_path / case.name
        write_case(case, folder)
        if reference.outcome(case, folder) == "right" and (found := vendor.outcome(case, folder)) in codes:
            codes[found][case.name] = verify_against_reference(folder)
    missed = {name: code for name, code in codes["wrong"].items() if code != DISAGREE}
    alarms = {name: code for name, code in codes["right"].items() if code != 0}
    print(f"missed {missed} of {len(codes['wrong'])}; false alarms {alarms} of {len(codes['right'])}")
    assert codes["wrong"] and len(missed) <= 0.05 * len(codes["wrong"])
    assert len(alarms) <= 0.01 * len(codes["right"])

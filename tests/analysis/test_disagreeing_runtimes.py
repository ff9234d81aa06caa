"""Models that one runtime refuses, dies on or gets wrong, from $RABBET_TEST_DATA/disagree."""

import json

import numpy as np
import onnx
import pytest
from cli.driver import DISAGREE, UNDER_ASAN, only_in_full, shared_folder
from cli.models import misoptimised
from onnx import numpy_helper

FAULTS = [
    ("deep_resize_antialias", "openvino"),
    ("hardmax_ties", "openvino"),
    ("int64_hash_bucket", "openvino"),
    ("int_reciprocal_times", "onnxruntime"),
    ("qdq_matmul_saturates", "onnxruntime"),
    ("transpose_cast_matmul", "onnxruntime"),
]

FAILURES = [
    ("determinant", "openvino", "Det"),
    ("global_lp_pool", "onnxruntime", "GlobalLpPool"),
    ("transpose_cast_matmul", "onnxruntime", "crashed in the compile stage"),
]


def verify(case: str, data_set: int = 0) -> tuple:
    folder = shared_folder("disagree") / case
    model = misoptimised(folder / "model.onnx") if case == "int_reciprocal_times" else folder / "model.onnx"
    return "verify", model, "--data", folder / f"test_data_set_{data_set}"


@pytest.mark.parametrize(("case", "backend", "reason"), FAILURES)
def test_a_named_backend_that_fails_is_an_error_with_the_reason(rabbet, case, backend, reason):
    message = rabbet.error("run", *verify(case)[1:], "--backend", backend).splitlines()[-1]
    assert f"model.onnx: {backend}: " in message and reason in message


@pytest.mark.parametrize(("case", "backend", "reason"), FAILURES)
def test_auto_finds_a_way_and_tells_of_each_fallback(rabbet, case, backend, reason):
    for cache in ("miss", "hit"):
        result = rabbet(*verify(case), "--json")
        assert (result.json["passed"], result.json["cache"]) == (True, cache)
        assert ("falls back" in result.err and reason in result.err) == (backend == "onnxruntime")


def test_a_crash_in_the_optimiser_is_avoided_by_turning_it_off(rabbet):
    assert rabbet.json(*verify("transpose_cast_matmul"), "--backend", "onnxruntime", "--no-optimize")["passed"]


def recorded(case: str) -> dict:
    return next(
        item for item in json.loads((shared_folder("disagree") / "cases.json").read_text()) if item["name"] == case
    )


def skip_if_the_fault_needs_another_cpu(rabbet, case: str, backend: str) -> None:
    if case == "qdq_matmul_saturates":
        actual = rabbet.outputs(*verify(case)[1:], "--backend", backend)["y"]
        if np.allclose(actual, numpy_helper.to_array(onnx.load_tensor(verify(case)[3] / "output_0.pb")), 1e-3, 1e-4):
            pytest.skip("this CPU's 8-bit products do not saturate")


@pytest.mark.parametrize(("case", "backend"), FAULTS)
def test_a_fault_is_flagged_where_it_shows_located_and_saved(rabbet, case, backend):
    skip_if_the_fault_needs_another_cpu(rabbet, case, backend)
    report = rabbet.json(*verify(case), "--backend", backend, "--save-repro", "part", codes=[DISAGREE])
    nodes = [recorded(case)["faulty_node"], *recorded(case)["other_nodes_involved"]]
    assert not report["passed"] and report["first_divergence"]["node"] in nodes
    if verify(case, 1)[3].exists():
        assert rabbet.json(*verify(case, 1), "--backend", backend)["passed"]
    onnx.checker.check_model("part/model.onnx", full_check=True)
    assert len(onnx.load("part/model.onnx").graph.node) <= 3
    again = ("verify", "part/model.onnx", "--data", "part/test_data_set_0", "--backend")
    rabbet(*again, backend, codes=[DISAGREE])
    rabbet(*again, "onnxruntime", "--no-optimize")


@pytest.mark.parametrize(("case", "backend"), FAULTS)
def test_generated_inputs_reach_the_fault(rabbet, case, backend):
    skip_if_the_fault_needs_another_cpu(rabbet, case, backend)
    rabbet(*verify(case)[:2], "--backend", backend, codes=[DISAGREE])


def test_a_known_fault_is_worked_around_in_an_ordinary_file(rabbet):
    folder = shared_folder("disagree") / "int_reciprocal_times"
    report = rabbet.json("verify", folder / "model.onnx", "--data", folder / "test_data_set_0")
    assert (report["passed"], report["rewrites"]) == (True, ["vendor_gaps"])


def test_a_fault_that_exposure_hides_is_found_by_bisection(rabbet):
    found = rabbet.json(*verify("int_reciprocal_times"), "--locate", codes=[DISAGREE])["first_divergence"]
    assert (found["method"], [node["op"] for node in found["part"]]) == ("bisection", ["Div", "Mul"])


@pytest.mark.parametrize("case", [case for case, *_ in FAULTS + FAILURES[:2]])
def test_after_tuning_auto_is_right(rabbet, case):
    assert rabbet.json("tune", *verify(case)[1:], "--budget", 0.3)["stored"]
    for folder in verify(case)[3].parent.glob("test_data_set_*"):
        [actual] = rabbet.outputs(verify(case)[1], "--data", folder).values()
        np.testing.assert_allclose(actual, numpy_helper.to_array(onnx.load_tensor(folder / "output_0.pb")), 1e-3, 1e-4)


@pytest.mark.skipif(UNDER_ASAN, reason="ASan aborts where an allocation would fail")
def test_a_compile_that_needs_too_much_memory_names_the_limit(rabbet):
    line = ("compile", shared_folder("disagree") / "fold_large_tables/model.onnx", "--compile-memory", "400M")
    assert "out of memory in the compile stage; its limit is 400 MiB" in rabbet.error(*line, "--backend", "openvino")
    assert rabbet.json(*line)["backend"] == "onnxruntime"


@only_in_full
def test_tables_too_large_to_fold_still_run_under_auto(rabbet):
    assert rabbet.json(*verify("fold_large_tables"))["passed"]

"""Models that one runtime refuses, dies on or gets wrong, from $RABBET_TEST_DATA."""

import json
import platform

import numpy as np
import onnx
import pytest
from cli.driver import BACKENDS, DISAGREE, ERROR, UNDER_ASAN, only_in_full, output_of, shared_folder
from onnx import numpy_helper

# The backends that refuse each case, with words of their reasons. The others must get it right.
REFUSALS = {
    "disagree/deep_resize_antialias": {"openvino": "Resize node 'Resize_12'"},
    "disagree/determinant": {"openvino": "Det"},
    "disagree/global_lp_pool": {"onnxruntime": "GlobalLpPool"},
    "disagree/hardmax_ties": {},
    "disagree/int64_hash_bucket": {"openvino": "32 bits in which it computes at the node 'Mul_0'"},
    "disagree/int_reciprocal_times": {},
    "disagree/qdq_matmul_saturates": {},
    "disagree/transpose_cast_matmul": {},
    "faults/dq_matmul_quantises_input": {},
    "faults/float64_infinity": {"openvino": "computes float64 as float32"},
    "faults/float64_sub_to_float": {"openvino": "computes float64 as float32"},
    "faults/fp16_if_then_resize": {"openvino": "ignores antialias"},
    "faults/ov_lstm_reverse": {"openvino": "reverses an input"},
    "faults/rms_norm_broadcast_scale": {"openvino": "does not broadcast an RMS norm"},
    "faults/uint8_add_wraps": {},
}


def model_and_data(case: str) -> tuple:
    folder = shared_folder(case)
    return folder / "model.onnx", "--data", folder / "test_data_set_0"


def assert_right(rabbet, case: str, *flags) -> None:
    path, _, data = model_and_data(case)
    recorded = json.loads((path.parents[1] / "cases.json").read_text())
    allowed = next(item for item in recorded if item["name"] == path.parent.name).get("tolerance", {})
    for index, actual in enumerate(rabbet.outputs(path, "--data", data, *flags).values()):
        expected = numpy_helper.to_array(onnx.load_tensor(data / f"output_{index}.pb"))
        is_float = expected.dtype.kind == "f"
        rtol, atol = (allowed.get("rtol", 1e-3), allowed.get("atol", 1e-4)) if is_float else (0, 0)
        np.testing.assert_allclose(actual, expected, rtol, atol, strict=True)


@pytest.mark.parametrize("backend", ["auto", *BACKENDS])
@pytest.mark.parametrize("case", REFUSALS)
def test_each_case_is_right_or_refused_by_name(rabbet, case, backend):
    if backend in REFUSALS[case]:
        assert REFUSALS[case][backend] in rabbet("run", *model_and_data(case), "--backend", backend, codes=[ERROR]).err
    else:
        assert_right(rabbet, case, "--backend", backend)


@pytest.mark.skipif(platform.machine() != "x86_64" or UNDER_ASAN, reason="it emulates an older x86 CPU, without ASan")
def test_products_of_bytes_do_not_saturate_without_vnni(rabbet):
    path, _, data = model_and_data("disagree/qdq_matmul_saturates")
    line = ("qemu-x86_64", "-cpu", "Haswell", rabbet.program, "run", path, "--data", data, "--sandbox=off")
    output_of(*line, "--output-dir=out", env=rabbet.environment)
    expected = numpy_helper.to_array(onnx.load_tensor(data / "output_0.pb"))
    np.testing.assert_allclose(np.load("out/y.npy"), expected, 1e-3, 1e-4)


def test_auto_tells_of_a_fallback_cold_and_warm(rabbet):
    for cache in ("miss", "hit"):
        result = rabbet("verify", *model_and_data("disagree/global_lp_pool"), "--json")
        assert (result.json["passed"], result.json["cache"]) == (True, cache)
        assert "falls back" in result.err and "GlobalLpPool" in result.err


def test_a_crash_is_located_and_saved(rabbet):
    line = ("--backend", "onnxruntime", "--no-check")
    case = model_and_data("disagree/transpose_cast_matmul")
    report = rabbet.json("verify", *case, *line, "--save-repro", "part", codes=[DISAGREE])
    assert "Transpose_0" in [node["node"] for node in report["first_divergence"]["part"]]
    onnx.checker.check_model("part/model.onnx", full_check=True)
    rabbet("verify", "part/model.onnx", "--data", "part/test_data_set_0", *line, codes=[DISAGREE])


@pytest.mark.parametrize("case", ["disagree/determinant", "disagree/global_lp_pool", "disagree/int64_hash_bucket"])
def test_after_tuning_auto_is_right(rabbet, case):
    assert rabbet.json("tune", *model_and_data(case), "--budget", 0.3)["stored"]
    assert_right(rabbet, case)


@pytest.mark.skipif(UNDER_ASAN, reason="ASan aborts where an allocation would fail")
def test_a_compile_that_needs_too_much_memory_names_the_limit(rabbet):
    line = ("compile", shared_folder("disagree") / "fold_large_tables/model.onnx", "--compile-memory", "400M")
    assert "out of memory in the compile stage; its limit is 400 MiB" in rabbet.error(*line, "--backend", "openvino")
    assert rabbet.json(*line)["backend"] == "onnxruntime"


@only_in_full
def test_tables_too_large_to_fold_still_run_under_auto(rabbet):
    assert rabbet.json("verify", *model_and_data("disagree/fold_large_tables"))["passed"]

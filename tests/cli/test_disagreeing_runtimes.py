"""Models that one runtime refuses, dies on or gets wrong, from $RABBET_TEST_DATA/disagree."""

import os

import pytest
from cli.driver import DISAGREE, UNDER_ASAN, shared_folder

FAILURES = [
    ("determinant", "openvino", "Det"),
    ("global_lp_pool", "onnxruntime", "GlobalLpPool"),
    ("transpose_cast_matmul", "onnxruntime", "crashed in the compile stage"),
]


def verify(case: str, data_set: int = 0) -> tuple:
    return (
        "verify",
        shared_folder("disagree") / case / "model.onnx",
        "--data",
        shared_folder("disagree") / case / f"test_data_set_{data_set}",
    )


@pytest.mark.parametrize(("case", "backend", "reason"), FAILURES)
def test_a_named_backend_that_fails_is_an_error_with_the_reason(rabbet, case, backend, reason):
    message = rabbet.error(*verify(case), "--backend", backend).splitlines()[-1]
    assert f"model.onnx: {backend}: " in message and reason in message


@pytest.mark.parametrize(("case", "backend", "reason"), FAILURES)
def test_auto_finds_a_way_and_tells_of_each_fallback(rabbet, case, backend, reason):
    for cache in ("miss", "hit"):
        result = rabbet(*verify(case), "--json")
        assert (result.json["passed"], result.json["cache"]) == (True, cache)
        assert ("falls back" in result.err and reason in result.err) == (backend == "onnxruntime")


def test_a_crash_in_the_optimiser_is_avoided_by_turning_it_off(rabbet):
    assert rabbet.json(*verify("transpose_cast_matmul"), "--backend", "onnxruntime", "--no-optimize")["passed"]


def test_verify_catches_a_wrong_result(rabbet):
    assert rabbet.json(*verify("hardmax_ties", 0), "--backend", "onnxruntime")["passed"]
    assert rabbet.json(*verify("hardmax_ties", 1), "--backend", "openvino")["passed"]
    assert not rabbet.json(*verify("hardmax_ties", 0), "--backend", "openvino", codes=[DISAGREE])["passed"]


@pytest.mark.skipif(UNDER_ASAN, reason="ASan aborts where an allocation would fail")
def test_a_compile_that_needs_too_much_memory_names_the_limit(rabbet):
    line = ("compile", shared_folder("disagree") / "fold_large_tables/model.onnx", "--compile-memory", "400M")
    assert "out of memory in the compile stage; its limit is 400 MiB" in rabbet.error(*line, "--backend", "openvino")
    assert rabbet.json(*line)["backend"] == "onnxruntime"


@pytest.mark.skipif(os.environ.get("RABBET_TEST_FULL") != "1", reason="needs 3 GiB; set RABBET_TEST_FULL=1")
def test_tables_too_large_to_fold_still_run_under_auto(rabbet):
    assert rabbet.json(*verify("fold_large_tables"))["passed"]

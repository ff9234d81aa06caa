"""The models in $RABBET_TEST_DATA/disagree that crash a compiler or make it explode."""

import re
import time

import numpy as np
import onnx
import pytest
from cli.driver import UNDER_ASAN, only_in_full, shared_folder
from onnx import numpy_helper

CRASHING, EXPLODING = "transpose_cast_matmul", "fold_large_tables"
needs_failing_allocations = pytest.mark.skipif(UNDER_ASAN, reason="ASan aborts where an allocation would fail")


def model_and_data(case: str) -> tuple:
    folder = shared_folder("disagree") / case
    return folder / "model.onnx", "--data", folder / "test_data_set_0"


def assert_runs_right(rabbet, case: str, *flags) -> None:
    line = model_and_data(case)
    (actual,) = rabbet.outputs(*line, *flags).values()
    expected = numpy_helper.to_array(onnx.load_tensor(line[-1] / "output_0.pb"))
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)


def test_without_the_check_a_crash_is_an_error_that_is_remembered_until_a_retry(rabbet):
    line = ("compile", model_and_data(CRASHING)[0], "--backend", "onnxruntime", "--no-check")
    for flags, remembered in [((), False), ((), True), (("--retry-compile",), False), ((), True)]:
        message = rabbet.error(*line, *flags)
        assert "crashed in the compile stage" in message and ("at an earlier open" in message) == remembered
    assert_runs_right(rabbet, CRASHING)


def test_a_crash_in_the_optimiser_steps_down_on_a_named_backend(rabbet):
    for cache in "miss", "hit":
        report = rabbet.json("verify", *model_and_data(CRASHING), "--backend", "onnxruntime")
        assert (report["cache"], report["check"], report["optimized"]) == (cache, "agrees", True)
        assert "crashed in the compile stage" in report["check_detail"]


def test_verify_tells_of_a_remembered_crash_as_of_a_fresh_one(rabbet):
    line = ("verify", *model_and_data(CRASHING), "--backend", "onnxruntime", "--no-check")
    results = [rabbet(*line, *flags, codes=(1, 3)) for flags in ((), (), ("--retry-compile",))]
    assert len({result.code for result in results}) == 1
    assert all("crashed in the compile stage" in result.out + result.err for result in results)
    assert ["at an earlier open" in result.out + result.err for result in results] == [False, True, False]


@needs_failing_allocations
@pytest.mark.parametrize("backend", ["onnxruntime", pytest.param("openvino", marks=only_in_full)])
def test_an_explosion_stops_at_the_memory_limit(rabbet, backend):
    line = ("compile", model_and_data(EXPLODING)[0], "--backend", backend, "--compile-memory", "400M")
    assert re.search("ran out of memory in the .* stage; its limit is 400 MiB", rabbet.error(*line))


@only_in_full
def test_an_explosion_stops_at_the_time_limit(rabbet, backend):
    start = time.monotonic()
    line = ("compile", model_and_data(EXPLODING)[0], "--backend", backend, "--compile-timeout", "0.5")
    assert "at its time limit of 0.5 s" in rabbet.error(*line)
    assert time.monotonic() - start < 10


@only_in_full
@needs_failing_allocations
@pytest.mark.parametrize("flags", [(), ("--compile-memory", "400M")])
def test_auto_runs_what_explodes(rabbet, flags):
    assert_runs_right(rabbet, EXPLODING, *flags)

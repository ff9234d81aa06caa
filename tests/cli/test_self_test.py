"""rabbet devices --self-test passes real runtimes, and each of its checks catches a device that is wrong."""

import numpy as np
import pytest
from cli import models
from cli.driver import BUILD, COMMON_KEYS, DISAGREE, NO_RUNTIMES, ROOT
from onnx import helper

DOUBLE = ("--backend-library", BUILD / "tests/libbackend_double.so", "--backend", "double")
UNSOUND = ("--backend-library", BUILD / "tests/libunsound_device.so", "--backend", "double")
VALUES = ("--input", "x=[1,2,3]")
FOR_STATE = {"reset", "saved state"}


def vector():
    return models.save(
        [helper.make_node("Relu", ["x"], ["y"])], [models.port("x", "f4", [3])], [models.port("y", "f4", [3])]
    )


def with_result(report: dict, result: str) -> dict[str, str]:
    return {check["name"]: check["detail"] for check in report["checks"] if check["result"] == result}


def failures(rabbet, *arguments, **settings) -> dict[str, str]:
    report = rabbet.json("devices", "--self-test", *arguments, codes=[DISAGREE], **settings)
    assert report["passed"] is False
    return with_result(report, "failed")


def test_a_real_runtime_passes_every_check_that_applies(rabbet, backend):
    report = rabbet.json("devices", "--self-test", models.linear(), "--backend", backend, "--shape", "x=2x3")
    assert report["passed"] is True and report.keys() >= COMMON_KEYS
    assert len(with_result(report, "passed")) == 10 and with_result(report, "skipped").keys() == FOR_STATE
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": [2, 3]}]
    assert [entry["name"] for entry in report["backends"]] == [backend]


def test_a_decoder_passes_the_checks_of_state(rabbet):
    decoder = ROOT / "tests/decoders/genai-llama/model.onnx"
    line = ("devices", "--self-test", decoder, "--input", "input_ids=[[1,2,3]]")
    assert with_result(rabbet.json(*line), "skipped").keys() == {"repeat"}
    masked = rabbet.json(*line, "--input", "attention_mask=[[1,1,1]]")
    assert "only a first step" in with_result(masked, "skipped")["saved state"]


def test_the_report_for_people_has_the_setting_and_each_check(rabbet, tmp_path):
    line = ("devices", "--self-test", vector().resolve(), *UNSOUND, *VALUES)
    result = rabbet(*line, env={"FLAW": "overruns"}, codes=[DISAGREE])
    assert result.out.startswith("rabbet ") and "with model.onnx" in result.out and str(tmp_path) not in result.out
    assert ["input x: float32 [3]"] in result.rows and ["threads", "passed"] in result.rows
    assert ["bound outputs", "FAILED: the run wrote past the end of output 'y'"] in result.rows
    assert result.rows[-1][:2] == ["double", "1.2.3"]


@pytest.mark.parametrize(
    ("flaw", "check", "words"),
    [
        ("reloads wrongly", "reopen", "output 'y' differs in 3 of 3 values"),
        ("reads at bind", "new inputs", "in the same memory"),
        ("ignores rebinding", "new inputs", "with other memory bound"),
        ("leaves a gap", "bound outputs", "differs in 1 of 3"),
        ("shares results", "two sessions", "after another session ran"),
        ("needs its thread", "threads", "this is another thread"),
        ("trims weights", "trim", "differs"),
    ],
)
def test_a_flaw_fails_its_own_check_and_no_other(rabbet, flaw, check, words):
    failed = failures(rabbet, vector(), *UNSOUND, *VALUES, env={"FLAW": flaw})
    assert failed.keys() == {check} and words in failed[check]


def test_a_written_input_is_named(rabbet):
    assert "input 'x'" in failures(rabbet, vector(), *UNSOUND, *VALUES, env={"FLAW": "writes its input"})["inputs kept"]


def test_drift_fails_repeats_or_the_checks_of_state(rabbet):
    line = (vector(), *UNSOUND, *VALUES)
    assert "run 2" in failures(rabbet, *line, env={"FLAW": "drifts"})["repeat"]
    assert failures(rabbet, *line, "--state", "y=x", env={"FLAW": "drifts"}).keys() >= FOR_STATE
    assert with_result(rabbet.json("devices", "--self-test", *line, "--state", "y=x"), "passed").keys() >= FOR_STATE


def test_what_is_odd_but_allowed_is_noted(rabbet):
    np.save("x.npy", np.array([1, np.inf, -np.inf], "f4"))
    report = rabbet.json("devices", "--self-test", vector(), *UNSOUND, "--input", "x.npy", env={"FLAW": "jitters"})
    assert "2 values" in with_result(report, "passed")["run"]
    assert "by up to" in with_result(report, "passed")["repeat"]


def test_a_device_that_gives_only_nan_fails(rabbet):
    assert "every value is NaN" in failures(rabbet, vector(), *UNSOUND, *VALUES, env={"FLAW": "gives NaN"})["run"]


def test_inputs_that_cannot_show_a_change_skip_that_check(rabbet):
    report = rabbet.json("devices", "--self-test", vector(), *DOUBLE, "--input", "x=[0,0,0]")
    assert "same outputs" in with_result(report, "skipped")["new inputs"]


def test_a_second_open_must_be_a_hit_unless_the_cache_is_off(rabbet):
    line = (vector(), *UNSOUND, *VALUES)
    assert "'miss'" in failures(rabbet, *line, env={"FLAW": "empties the cache"})["reopen"]
    assert "cache is off" in with_result(rabbet.json("devices", "--self-test", *line, "--no-cache"), "passed")["reopen"]


def test_a_failed_open_is_reported_with_the_backends(rabbet):
    assert "last words" in failures(rabbet, vector(), *DOUBLE, "--option", "fault=crash")["open"]
    report = rabbet.json("devices", "--self-test", vector(), env=NO_RUNTIMES, codes=[DISAGREE])
    assert [check["name"] for check in report["checks"]] == ["open"]
    assert any("no-such-library.so" in entry.get("reason", "") for entry in report["backends"])


def test_a_failed_run_skips_the_rest(rabbet):
    report = rabbet.json("devices", "--self-test", vector(), *DOUBLE, "--input", "x=[-1,-2,-3]", codes=[DISAGREE])
    assert "the total is negative" in with_result(report, "failed")["run"]
    assert len(with_result(report, "skipped")) == 10


def test_a_slip_on_the_command_line_is_an_error_and_no_report(rabbet):
    assert "absent.onnx" in rabbet.error("devices", "--self-test", "absent.onnx")
    assert "input 'x'" in rabbet.error("devices", "--self-test", vector(), *DOUBLE, "--input", "x=[1,2]")

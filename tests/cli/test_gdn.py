"""rabbet gdn."""

import json
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from cli import gdn_cases as cases
from cli import models
from cli.driver import BUILD, COMMON_KEYS, DISAGREE, ERROR, NO_RUNTIMES, USAGE
from cli.gdn_cases import HEADS, SIZE, TOKENS

QUICKLY = ("--head-size", SIZE, "--runs", 2)


def kernel(data: cases.Arrays) -> tuple:
    return ("gdn", cases.write(data), "--heads", HEADS, *QUICKLY)


def pair(step, batch, data: cases.Arrays) -> tuple:
    return ("gdn", step, batch, cases.write(data), HEADS, "auto", TOKENS, *QUICKLY)


def attention_pair(data: cases.Arrays, **options) -> tuple:
    step, batch = (cases.linear_attention(tokens, **options) for tokens in (1, TOKENS))
    return (*pair(step, batch, data), "--backend", "onnxruntime")


def in_convention(flags: str) -> cases.Arrays:
    data = cases.make()
    if "multiplier" in flags:
        data["decay"] = np.exp(data["decay"])
    if "value-key" in flags:
        data |= {name: data[name].swapaxes(1, 2) for name in ("state", "new_state")}
    if "--scale 1" in flags:
        data["output"] *= np.sqrt(SIZE)
    return data


def test_the_kernel_prints_the_three_lines_without_any_runtime(rabbet):
    text = rabbet("gdn", cases.write(cases.make(size=128)), "--heads", HEADS, env=NO_RUNTIMES).out
    for label in ("OUTPUT", "STATE"):
        [(cosine, mean_abs, max_abs)] = re.findall(rf"^{label} cosine=(\S+) mean_abs=(\S+) max_abs=(\S+)$", text, re.M)
        assert float(cosine) > 0.999999
        assert 0 < float(mean_abs) < float(max_abs) < 1e-5
    batch = (
        r"^BATCH tokens=5 iterations=20 run_ms=(\S+) tokens_per_second=(\S+) input_dtype=float32 output_dtype=float32$"
    )
    [(run_ms, rate)] = re.findall(batch, text, re.M)
    assert float(rate) == pytest.approx(TOKENS * 1000 / float(run_ms), rel=0.01)


@pytest.mark.parametrize(("tokens", "decay", "threads"), [(1, "per_channel", 1), (37, "per_head", 2)])
def test_the_length_and_the_kind_of_decay_come_from_the_sizes(rabbet, tokens, decay, threads):
    report = rabbet.json(*kernel(cases.make(tokens, per_head=decay == "per_head")), "--threads", threads)
    assert (report["passed"], report["tokens"], report["decay"], report["threads"]) == (True, tokens, decay, threads)
    assert min(report["batch_ms"], report["step_ms"], report["tokens_per_second"]) > 0


def test_an_output_11_times_too_large_fails_despite_its_cosine(rabbet):
    data = cases.make()
    data["output"] /= 11
    output = rabbet.json(*kernel(data), codes=[DISAGREE])["output"]
    assert output["cosine"] > 0.999999
    assert output["worst_error"] == pytest.approx(10, rel=1e-4)


def test_a_zeroed_last_token_fails_despite_its_cosine(rabbet):
    data = cases.make(2048)
    data["output"][-1] = 0
    result = rabbet(*kernel(data), "--json", codes=[DISAGREE])
    assert result.json["output"]["cosine"] > 0.999
    assert "token 2047 " in result.err
    assert "any convention" in result.json["advice"]


@pytest.mark.parametrize("names", ["value", "output", "new_state", "value output new_state"])
def test_a_nan_fails_even_where_it_is_expected(rabbet, names):
    data = cases.make()
    data["value"][-1, 0, 0] = np.nan
    poisoned = data | cases.recur(data)
    report = rabbet.json(*kernel(cases.make() | {name: poisoned[name] for name in names.split()}), codes=[DISAGREE])
    assert not report["passed"]


def test_the_bound_on_a_token_can_be_tightened(rabbet):
    data = cases.make()
    data["output"][2] *= 1.01
    assert rabbet(*kernel(data)).out.endswith("PASSED\n")
    assert rabbet(*kernel(data), "--max-error", 0.005, codes=[DISAGREE]).out.endswith("FAILED\n")


@pytest.mark.parametrize("form", [kernel, attention_pair])
@pytest.mark.parametrize(
    "flags",
    [
        "--decay multiplier",
        "--state-order value-key",
        "--scale 1",
        "--decay multiplier --state-order value-key --scale 1",
    ],
)
def test_another_convention_fails_and_names_the_flags_that_pass(rabbet, form, flags):
    arguments = form(in_convention(flags))
    assert rabbet(*arguments, codes=[DISAGREE]).err.endswith(f"try {flags}\n")
    assert rabbet.json(*arguments, *flags.split())["passed"]


def test_a_needless_flag_is_named_too(rabbet):
    assert "try --decay log\n" in rabbet(*kernel(cases.make()), "--decay", "multiplier", codes=[DISAGREE]).err


@pytest.mark.parametrize("name", [*cases.INPUTS, "output", "new_state"])
def test_a_file_of_the_wrong_size_is_named_with_the_size_expected(rabbet, name):
    data = cases.make()
    arguments = kernel(data)
    for size in (data[name][1:].size * 4, 3, 0):
        os.truncate(f"data/{name}.f32", size)
        assert f"'data/{name}.f32' has {size} bytes; expected {data[name].size * 4} " in rabbet.error(*arguments)
    Path(f"data/{name}.f32").unlink()
    assert f"data/{name}.f32" in rabbet.error(*arguments)


@pytest.mark.parametrize("flags", ["--heads 2", "--heads 1 --head-size 16", f"--heads {2**64 - 1}"])
def test_wrong_sizes_are_answered_with_those_that_fit(rabbet, flags):
    assert "fit 5 tokens with --heads 2 --head-size 16" in rabbet.error(
        "gdn", cases.write(cases.make()), *flags.split()
    )


@pytest.mark.parametrize("flags", ["", "--per-head-decay"])
def test_made_data_agrees_with_numpy(rabbet, flags):
    rabbet("gdn", "--make-data", "made/here", "--heads", HEADS, "--head-size", SIZE, "--tokens", TOKENS, *flags.split())
    like = cases.make(per_head=bool(flags))
    made = {name: np.fromfile(f"made/here/{name}.f32", "<f4").reshape(like[name].shape) for name in like}
    for name, expected in cases.recur(made).items():
        assert expected.std() > 0.01
        np.testing.assert_allclose(made[name], expected, rtol=2e-7, atol=1e-12)


def test_the_seed_settles_made_data(rabbet):
    def output(seed: int) -> bytes:
        rabbet("gdn", "--make-data", "data", "--head-size", 4, "--seed", seed)
        return Path("data/output.f32").read_bytes()

    assert output(1) == output(1) != output(2)


def test_data_is_made_in_the_convention_asked_for(rabbet):
    sizes, flags = ("--heads", HEADS, "--head-size", SIZE), "--decay multiplier --state-order value-key --scale 1"
    rabbet("gdn", "--make-data", "data", "--tokens", TOKENS, *sizes, *flags.split())
    assert f"try {flags}\n" in rabbet("gdn", "data", *sizes, codes=[DISAGREE]).err


@pytest.mark.parametrize(("data_per_head", "model_per_head"), [(False, False), (True, True), (True, False)])
def test_linear_attention_passes_on_onnxruntime(rabbet, data_per_head, model_per_head):
    report = rabbet.json(*attention_pair(cases.make(per_head=data_per_head), per_head=model_per_head))
    assert report.keys() >= COMMON_KEYS
    assert max(report["output"]["max_abs"], report["step_state"]["max_abs"]) < 1e-5


def test_one_dynamic_model_can_be_both(rabbet):
    model = cases.linear_attention("tokens")
    text = rabbet("gdn", model, model, cases.write(cases.make()), HEADS, 0, TOKENS, 3, "--head-size", SIZE).out
    assert "BATCH tokens=5 iterations=3 " in text


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_plain_operators_pass_on_every_backend(rabbet, backend, dtype):
    arguments = pair(cases.unrolled(1, dtype), cases.unrolled(TOKENS, dtype), cases.make())
    report = rabbet.json(*arguments, "--backend", backend)
    assert (report["backend"], report["input_dtype"], report["output_dtype"]) == (backend, dtype, dtype)


@pytest.mark.parametrize(("step_scale", "batch_scale"), [(11 / 4, 0.0), (0.0, 11 / 4)])
def test_one_wrong_model_fails_and_the_data_is_cleared(rabbet, step_scale, batch_scale):
    step, batch = cases.linear_attention(1, scale=step_scale), cases.linear_attention(TOKENS, scale=batch_scale)
    report = rabbet.json(*pair(step, batch, cases.make()), codes=[DISAGREE])
    passed = [report[key]["passed"] for key in ("step_output", "output", "mutual_output", "state")]
    assert passed == [not step_scale, not batch_scale, False, True]
    assert "the fault is in what was run" in report["advice"]


def test_a_model_that_does_not_fit_is_named(rabbet):
    step, data = cases.linear_attention(1), cases.make()
    assert f"'{step}': 'query' is float32 [1, 1, 32], which does not fit" in rabbet.error(*pair(step, step, data))
    assert "'model.onnx': there is no input 'query'" in rabbet.error(*pair(step, models.linear(), data))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "not 0 arguments"),
        ("s b d 2 auto", "not 5 arguments"),
        ("s b d 2 auto 5 3 x", "not 8 arguments"),
        ("d", "needs --heads"),
        ("d --heads 0", "expected at least 1"),
        ("d --heads 2 --decay linear", "expected log or multiplier"),
        ("d --heads 2 --state-order kv", "expected key-value or value-key"),
        ("d --heads 2 --backend openvino", "is for models"),
        ("d --heads 2 --threads 99999999", "over the limit"),
        ("d --heads 2 --runs 99999999999", "over the limit"),
        ("d --make-data e", "'d' is one argument too many"),
        ("s b d two auto 5", "HEADS is 'two'"),
        ("s b d 2 npu 5", "CORE is 'npu'"),
        ("s b d 2 auto 0", "TOKENS is '0'"),
        ("s b d 2 auto 5 0", "ITERATIONS is '0'"),
        ("s b d 2 auto 5 --heads 3", "a flag says 3"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_why(rabbet, line, message):
    assert message in rabbet.error("gdn", *line.split(), code=USAGE)


def rknn_model(tokens: int) -> Path:
    """Only the list of ports, which is all that the stand-in for librknnrt reads."""
    rows, state = [tokens, HEADS, SIZE], [1, HEADS, SIZE, SIZE]
    inputs = dict.fromkeys(("query", "key", "value", "decay"), rows) | {"beta": [tokens, HEADS], "state": state}
    shapes = inputs | {"output": rows, "new_state": state}
    places = [("input", i) for i in range(len(inputs))] + [("output", 0), ("output", 1)]
    trailer = {
        "input_num": len(inputs),
        "output_num": 2,
        "norm_tensor": [{"url": name, "tensor_id": i, "size": size} for i, (name, size) in enumerate(shapes.items())],
        "graph": [{"left": side, "left_tensor_id": at, "right_tensor_id": i} for i, (side, at) in enumerate(places)],
    }
    text = json.dumps(trailer).encode()
    path = Path(f"gdn{tokens}.rknn")
    path.write_bytes(struct.pack("<8sQ48xQ", b"RKNN", 6, len(text)) + text)
    return path


def test_rknn_models_report_the_vendors_own_time(rabbet):
    stand_in = {"RABBET_RKNN_LIB": str(BUILD / "tests/rknn/librknn_stand_in.so")}
    rabbet("gdn", "--make-data", "data", "--heads", HEADS, "--tokens", TOKENS, "--head-size", SIZE)
    start = ("gdn", rknn_model(1), rknn_model(TOKENS), "data", HEADS)
    out = rabbet(*start, 2, TOKENS, *QUICKLY, env=stand_in).out
    assert re.search(r"^BATCH tokens=\d+ iterations=2 rknn_run_ms=[\d.]+ .* input_dtype=float16", out, re.MULTILINE)
    assert " run_ms=" not in out
    report = rabbet(*start, "auto", TOKENS, *QUICKLY, "--json", env=stand_in).json
    assert (report["passed"], report["device"], report["rknn_run_ms"]) == (True, "npu", report["batch_ms"])
    assert "no core 3" in rabbet(*start, 3, TOKENS, *QUICKLY, env=stand_in, codes=(ERROR,)).err

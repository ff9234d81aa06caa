"""The examples that swap adapters and that write a backend."""

import pytest
from cli import models
from cli.driver import BUILD, DISAGREE, Command, shared_folder
from onnx import helper


def test_each_adapter_gives_what_it_gives_alone(rabbet, tmp_path):
    folder = shared_folder("lora") / "peft"
    model = folder / "base/bert_ts.onnx"
    adapters = [folder / "adapters" / name for name in ("bert_all_linear", "bert_plain")]
    printed = Command(tmp_path, BUILD / "examples/swap_adapters")(model, *adapters).out
    line = (model, "--input", "input_ids=[[1,2,3,4]]", "--input", "attention_mask=[[1,1,1,1]]")
    flags = [(), *(("--lora", adapter) for adapter in adapters)]
    expected = [rabbet.json("run", *line, *flag)["outputs"][0]["first_values"][0] for flag in flags]
    assert [float(row.split()[0]) for row in printed.splitlines()] == pytest.approx(expected, abs=1e-5)
    assert len({round(value, 4) for value in expected}) == 3


def test_the_echo_backend_is_right_only_for_a_copy(rabbet):
    echo = ("--backend-library", BUILD / "examples/libecho_backend.so", "--backend", "echo")
    assert rabbet.json("verify", models.copy("f4", [4]), *echo)["passed"]
    ports = ([models.port(name, "f4", [4])] for name in "xy")
    rabbet("verify", models.save([helper.make_node("Neg", ["x"], ["y"])], *ports), *echo, codes=[DISAGREE])

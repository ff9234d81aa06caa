"""The command finds state and fills a decoder's inputs unasked."""

import numpy as np
import onnx
import pytest
from cli.driver import ROOT, assert_same
from onnx import TensorProto, helper

DECODERS = ROOT / "tests/decoders"
LLAMA = DECODERS / "genai-llama"


def save_sum(output, state):
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in ("x", state, output)]
    graph = helper.make_graph([helper.make_node("Add", ["x", state], [output])], "sum", ports[:2], ports[2:])
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), "model.onnx")


@pytest.mark.parametrize("model", sorted(DECODERS.glob("*/*.onnx")), ids=lambda path: path.parent.name)
def test_a_decoder_needs_only_its_tokens(rabbet, model):
    result = rabbet("verify", model, "--data", model.parent, "--json")
    assert result.json["passed"]
    assert result.err == ""
    assert len(rabbet.json("run", model, "--data", model.parent)["state"]) == 4


def test_caches_are_written_without_their_spare_room(rabbet):
    outputs = rabbet.outputs(LLAMA / "model.onnx", "--input", "input_ids=[[1,2,3]]")
    assert outputs["present.0.key"].shape == (1, 1, 3, 16)


def test_a_mask_of_the_wrong_length_and_too_many_tokens_are_refused(rabbet):
    run = ("run", LLAMA / "model.onnx", "--input", "input_ids=[[1,2,3]]")
    assert "must be [1, 3]" in rabbet.error(*run, "--input", "attention_mask=[[1,1]]")
    assert "maximum length of 2" in rabbet.error(*run, "--max-length", 2)


def test_bench_times_a_decoder_at_one_position(rabbet):
    report = rabbet.json(
        "bench", LLAMA / "model.onnx", "--input", "input_ids=[[1,2,3]]", "--runs", 50, "--max-length", 4
    )
    assert report["runs"] == 50


@pytest.mark.parametrize(
    ("output", "state"), [("new_state", "state"), ("stateN", "state"), ("present_0", "past_0"), ("hn", "h")]
)
def test_the_usual_names_are_found(rabbet, output, state):
    save_sum(output, state)
    assert_same(rabbet.outputs("model.onnx", "--input", "x=[1,2]")[output], np.float32([1, 2]))
    assert state in rabbet.error("run", "model.onnx", "--input", "x=[1,2]", "--no-state")


def test_other_pairs_are_named_and_may_be_given_a_start(rabbet):
    save_sum("after", "before")
    run = ("model.onnx", "--input", "x=[1,2]")
    assert "before" in rabbet.error("run", *run)
    assert_same(rabbet.outputs(*run, "--state", "after=before")["after"], np.float32([1, 2]))
    assert_same(rabbet.outputs(*run, "--state=after=before", "--input=before=[5,5]")["after"], np.float32([6, 7]))
    assert "no output 'before'" in rabbet.error("run", *run, "--state", "before=after")

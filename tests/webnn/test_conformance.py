"""The WebNN suite's own cases, and the program that runs them."""

import copy
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import Case, run_cases, run_folder
from cli.driver import FULL, UNDER_ASAN, shared_folder

pytestmark = pytest.mark.usefixtures("rabbet")
# The second has the cases that the suite gained after the first was taken.
EDITIONS = ["webnn", "webnn-2026"]


def suite(editions=EDITIONS) -> list[dict]:
    files = [file for edition in editions for file in sorted(shared_folder(edition).glob("*.json"))]
    return [case for file in files for case in json.loads(file.read_text())["tests"]]


def is_small(case: dict) -> bool:
    return all(np.prod(tensor["descriptor"]["shape"]) < 1e6 for tensor in case["graph"]["inputs"].values())


def is_sound(case: dict) -> bool:
    return "value:mode=symmetric" not in case.get("specDrift", [])


@pytest.mark.skipif(UNDER_ASAN, reason="the sample below covers the sanitizers")
@pytest.mark.parametrize(
    ("edition", "skipped"), [("webnn", ["pad float32 4D tensor options.mode='symmetric'"]), ("webnn-2026", [])]
)
def test_onnx_runtime_passes_every_sound_case(edition, skipped):
    passed, lines = run_folder(shared_folder(edition))
    assert [line.split(": ")[0:3:2] for line in lines] == [["skipped", name] for name in skipped]
    assert passed == len(suite([edition])) - len(skipped)


def test_openvino_passes_or_refuses_for_lack_of_64_bits():
    cases = [case for case in suite() if is_sound(case) and (FULL or is_small(case))]
    cases = cases[:: 1 if FULL and not UNDER_ASAN else 47 if UNDER_ASAN else 13]
    lines = run_cases(cases, "--backend", "openvino")
    assert [line for line in lines if not (line.startswith("refused") and "no 64-bit integers" in line)] == []
    assert len(lines) <= 0.03 * len(cases)


def test_saved_graphs_pass_the_checker():
    cases = [case for case in suite() if is_sound(case) and is_small(case)][:: 5 if UNDER_ASAN else 1]
    assert run_cases(cases, "--save", "saved") == []
    for index in range(len(cases)):
        onnx.checker.check_model(f"saved/{index}.onnx", full_check=True)


def test_cases_pass_through_the_worker(backend):
    cases = [case for case in suite() if case["name"].startswith(("gelu float32 1D", "clamp uint32", "quantized"))]
    assert len(cases) >= 3
    assert run_cases(cases, "--sandbox", "--backend", backend) == []


@pytest.mark.parametrize(
    ("metric", "value", "expected", "passes"),
    [
        ("ULP", 1, 1 + 2**-23, True),
        ("ULP", 1, 1 + 2**-22, False),
        ("ULP", 1e9, "NaN", False),
        ("ULP", 1e9, -1, False),
        ("ATOL", 0.5, 1.5, True),
        ("ATOL", 0.5, 1.6, False),
    ],
)
def test_the_runner_holds_results_to_the_tolerance(metric, value, expected, passes):
    case = Case("one")
    case.expect(np.float32([0, 1]), "abs", np.float32([0, -1]))
    case.json["tolerance"] = {"metric": metric, "value": value}
    case.graph["expectedOutputs"]["abs.0"]["data"] = [-0.0, expected]
    assert (run_cases([case.json]) == []) == passes


def test_the_runner_ignores_what_javascript_would():
    case = Case("strays")
    case.expect(np.float32([1]), "abs", np.float32([-1]), None)
    case.expect(np.float32(3), "reduceSum", np.float32([1, 2]), {"axis": 5, "colour": "red", "axes": None})
    assert run_cases([case.json]) == []


@pytest.mark.parametrize("style", ["inputs", "constants"])
def test_one_scale_serves_inputs_of_several_ranks(style):
    case = Case("ranks", style=style)
    scale, zero = case.argument([np.float32([2]), np.int8([1])])
    for shape in (1, 1, 2), (2, 1), (2,), (1, 2):
        case.expect(np.full(shape, 4, "float32"), "dequantizeLinear", np.full(shape, 3, "int8"), scale, zero)
    assert run_cases([case.json]) == []


def test_an_attribute_that_is_added_to_a_saved_graph_counts(rabbet, backend):
    case = Case("one")
    case.expect(np.float32([0]), "gelu", np.float32([0]))
    assert run_cases([case.json], "--save", "saved") == []
    model = onnx.load("saved/0.onnx")
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("approximate", "tanh"))
    onnx.save(model, "edited.onnx")
    [y] = rabbet.outputs("edited.onnx", "--backend", backend, "--input", f"{model.graph.input[0].name}=[2]").values()
    np.testing.assert_allclose(y, 1 + np.tanh(np.sqrt(2 / np.pi) * (2 + 0.044715 * 8)), rtol=1e-5)


def test_the_runner_fails_what_it_cannot_read():
    case = Case("one")
    case.expect(np.float32([1]), "abs", np.float32([-1]))
    shape, unknown = copy.deepcopy(case.json), copy.deepcopy(case.json)
    shape["graph"]["expectedOutputs"]["abs.0"]["descriptor"]["shape"] = []
    unknown["graph"]["operators"][0]["name"] = "absolute\x1b"
    lines = run_cases([shape, unknown, {}])
    assert [line.split(":")[0] for line in lines] == ["wrong", "invalid", "refused"]
    assert "absolute?: WebNN has no such operator" in lines[1]
    Path("cases/cases.json").write_text("{")
    assert run_folder(Path("cases"))[1][0].startswith("unreadable")
    Path("cases/cases.json").unlink()
    assert "no case" in run_folder(Path("cases"))[1][0]

"""TFLite files that other tools wrote, with the values that their own tests assert."""

import subprocess

import numpy as np
import pytest
from cli.driver import NO_RUNTIMES, assert_same, shared_folder
from cli.models import write
from PIL import Image
from tflite_models import increment, reshape
from tflite_writer import Graph, Type, serialise

both_backends = pytest.mark.parametrize("backend", ["litert", "openvino"])


def shared(name: str):
    return shared_folder("tflite") / name


def only_output(rabbet, *arguments) -> np.ndarray:
    [output] = rabbet.outputs(*arguments).values()
    return output


def test_litert_is_the_default_and_is_silent_cold_and_warm(rabbet):
    for cache in "miss", "hit":
        result = rabbet("run", shared("hello_world_float.tflite"), "--input", "[[1]]", "--json")
        assert (result.json["backend"], result.json["cache"], result.err) == ("litert", cache, "")
    assert [path.stat().st_size > 0 for path in rabbet.cache.glob("entries/*/weights.xnnpack")] == [True]


@pytest.mark.parametrize(("name", "port", "dtype"), [("add", "a", "f4"), ("add_quantized", "input", "u1")])
def test_a_static_input_is_resized_only_on_request(rabbet, name, port, dtype):
    line = (shared(f"{name}.tflite"), "--input", "[1,3]")
    assert "[1, 8, 8, 3]" in rabbet.error("run", *line)
    assert_same(only_output(rabbet, *line, "--shape", f"{port}=2"), np.array([3, 9], dtype))


@both_backends
def test_each_signature_runs_by_name(rabbet, backend):
    line = (shared("multi_signatures.tflite"), "--backend", backend, "--entry")
    assert_same(only_output(rabbet, *line, "add", "--input", "[2,4]"), np.float32([4, 6]))
    assert_same(only_output(rabbet, *line, "sub", "--input", "[2,4,6]"), np.float32([-1, 1, 3]))
    assert "it has add, sub" in rabbet.error("run", *line, "mul", "--random")
    assert "add, sub; none was named" in rabbet("run", *line[:-1], "--random").err


@both_backends
def test_ports_go_by_the_signatures_names(rabbet, backend):
    x, y = np.arange(16, dtype="f4").reshape(2, 1, 8)
    line = ("--backend", backend, "--input", f"x={x.tolist()}", "--input", f"y={y.tolist()}")
    outputs = rabbet.outputs(shared("reverse_signature_model.tflite"), *line)
    assert_same(outputs["prod"], x * y)
    assert_same(outputs["sum"], x + y)
    # The subgraph calls each tensor by the other's name in the signature.
    crossed = Graph().tensor("x y z", [1, 8]).node("SUB", "y x", "z", "Sub").ports("x=y y=x", "z")
    for name, tensor in crossed.tensors.items():
        tensor.name = name
    assert_same(only_output(rabbet, write("crossed.tflite", serialise(crossed)), *line), x - y)


def test_tensors_of_one_name_are_never_confused(rabbet):
    graph = Graph().tensor("x sum y", [2]).constant("first", [10, 10]).constant("second", [3, 3]).ports("x", "y")
    graph.node("ADD", "x first", "sum", "Add").node("MUL", "sum second", "y", "Mul")
    graph.tensors["first"].name = graph.tensors["second"].name = "weight"
    line = (write("names.tflite", serialise(graph)), "--input", "[1,2]")
    assert_same(only_output(rabbet, *line), np.float32([33, 36]))
    assert "two are named 'weight'" in rabbet.error("run", *line, "--backend", "openvino")


@both_backends
def test_a_model_without_a_signature_takes_any_batch(rabbet, backend):
    a, b = np.random.default_rng(0).normal(size=(2, 3, 128, 4)).astype("f4")
    inputs = ("--input", write("a.npy", a), "--input", write("b.npy", b))
    assert_same(only_output(rabbet, shared("simple_add_dynamic_shape.tflite"), "--backend", backend, *inputs), a + b)


@both_backends
def test_the_sine_models_are_near_the_sine(rabbet, backend):
    x = np.float32([[0], [1], [3], [5]])
    y = only_output(rabbet, shared("hello_world_float.tflite"), "--backend", backend, "--input", x.tolist())
    np.testing.assert_allclose(y, np.sin(x), atol=0.05)
    [output] = rabbet.json("inspect", shared("hello_world_int8.tflite"))["outputs"]
    [scale], [zero_point] = output["quantization"]["scales"], output["quantization"]["zero_points"]
    steps = [[-96], [-63], [-34], [0]]
    y = only_output(rabbet, shared("hello_world_int8.tflite"), "--backend", backend, "--input", steps)
    np.testing.assert_allclose((y.ravel().astype(int) - zero_point) * scale, np.sin([0.77, 1.57, 2.3, 3.14]), atol=0.05)


def test_the_lstm_reads_each_digit(rabbet):
    for digit in range(10):
        pixels = np.asarray(Image.open(shared(f"inputs/sample{digit}.png")), "f4")[None] / 255
        assert only_output(rabbet, shared("trained_lstm.tflite"), "--input", write("x.npy", pixels)).argmax() == digit


def test_noise_suppression_is_within_two_steps(rabbet):
    y = only_output(rabbet, shared("dtln_noise_suppression.tflite"), "--input", shared("inputs/dtln_input_int8.raw"))
    expected = np.fromfile(shared("inputs/dtln_expected_int8.raw"), "i1")
    assert np.abs(y.ravel().astype(int) - expected).max() <= 2


def test_a_refusal_has_the_vendors_words_on_one_line(rabbet):
    message = rabbet.error("run", shared("person_detect.tflite"), "--backend", "litert", "--random")
    assert "quantized_dimension" in message and message.count("\n") == 1


def test_outputs_that_the_run_sizes_are_handed_over(rabbet):
    graph = reshape(Graph().tensor("x", [-1]), "x").tensor("values", [-1]).tensor("places", [-1], Type.INT32)
    graph.node("UNIQUE", "x", "values places", "Unique", idxOutType=Type.INT32).ports("x shape", "y values places")
    model = write("late.tflite", serialise(increment(key="first").ports("x", "y"), graph))
    outputs = rabbet.outputs(model, "--input", "[5,7,5,9]", "--input", "[2,2]")
    assert_same(outputs["y"], np.float32([[5, 7], [5, 9]]))
    assert_same(outputs["values"], np.float32([5, 7, 9]))
    assert_same(outputs["places"], np.int32([0, 1, 0, 2]))


def test_an_output_that_nothing_writes_is_refused(rabbet):
    graph = increment([2]).constant("table", [7, 8]).ports("x", "y table")
    outputs = rabbet.outputs(write("whole.tflite", serialise(graph)), "--input", "[1,2]")
    assert_same(outputs["table"], np.float32([7, 8]))
    model = write("unwritten.tflite", serialise(graph.tensor("z", [2]).ports("", "z")))
    assert "no operator writes the output 'z'" in rabbet.error("run", model, "--input", "[1,2]")


def test_options_are_checked(rabbet):
    line = ("run", shared("hello_world_float.tflite"), "--backend", "litert", "--random")
    assert "no CPU option 'threads'" in rabbet.error(*line, "--option", "threads=2")
    assert "no f16 mode" in rabbet.error(*line, "--precision", "f16")
    assert rabbet.json(*line, "--option", "kernel_mode=reference")["optimized"]
    assert not rabbet.json(*line, "--no-optimize")["optimized"]


def test_a_library_with_the_older_abi_is_refused_by_name(rabbet):
    source = write("old.c", "void LiteRtCreateEnvironment(void) {}")
    library = write("ai_edge_litert/libLiteRt.so", b"")
    write("ai_edge_litert-2.1.5.dist-info/METADATA", "")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    line = ("run", shared("add.tflite"), "--backend", "litert", "--random")
    message = rabbet.error(*line, env={"RABBET_LITERT_LIB": "ai_edge_litert"})
    assert "LiteRT 2.1.5 with the ABI from before 2.1.6" in message


def test_inspect_needs_no_runtime(rabbet):
    report = rabbet.json("inspect", shared("multi_signatures.tflite"), env=NO_RUNTIMES)
    assert (report["format"], [entry["name"] for entry in report["entries"]]) == ("tflite", ["add", "sub"])
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": [-1]}]
    assert report["operators"] == [{"name": "ADD", "count": 1}, {"name": "SUB", "count": 1}]
    report = rabbet.json("inspect", shared("dtln_noise_suppression.tflite"), env=NO_RUNTIMES)
    assert report["entries"][0]["stateful"] and report["inputs"][0]["quantization"]["zero_points"] == [-128]
    assert "scale 0.0244801, zero point -128" in rabbet("inspect", shared("hello_world_int8.tflite")).out

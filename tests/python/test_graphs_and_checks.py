"""The graph builder, verify, tune and the Gated DeltaNet kernel."""

import numpy as np
import onnx
import pytest
from cli import models
from cli.driver import BACKENDS, assert_same
from cli.models import WEIGHTS, X, Y
from helpers import accumulator, adapter_for_layer, layer

import rabbet
from rabbet import errors

RANDOM = np.random.default_rng(0)


def test_a_graph_is_built_opened_and_saved():
    with rabbet.Graph() as graph:
        x = graph.input("x", np.float32, (2, 3))
        y = graph.gemm(x, graph.constant(WEIGHTS.T), b_transpose=True, c=graph.constant(1, "float32"), beta=0.5)
        left, right = graph.split(graph.clamp(y, min_value=20, max_value=40.5), splits=(1, 3), axis=1)
        assert (left.dtype, right.shape) == ("float32", (2, 3))
        graph.output("y", graph.concat(right, left, axis=1))
        graph.output("best", graph.arg_max(y, axis=1, dtype="int32"))
        graph.save("saved.onnx")
        built = rabbet.Model(graph)
    for model in (built, rabbet.Model("saved.onnx")):
        outputs = model.run({"x": X})
        assert_same(outputs["y"], np.roll(np.clip(Y + 0.5, 20, 40.5), -1, axis=1))
        assert_same(outputs["best"], np.int32([3, 3]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_saved_graph_that_is_edited_to_a_dynamic_batch_keeps_its_workarounds(backend):
    with rabbet.Graph() as graph:
        x, n = graph.input("x", np.float32, (1, 3)), graph.input("n", np.int32, (1, 3))
        graph.output("y", graph.clamp(graph.sigmoid(x), min_value=0.25, max_value=0.5))
        padded = graph.pad(n, beginning_padding=(0, 1), ending_padding=(0, 0), value=3)
        graph.output("sum", graph.reduce_sum(padded, axes=(1,)))
        graph.save("saved.onnx")
    saved = onnx.load("saved.onnx")
    saved.producer_name = "an editor"
    for port in [*saved.graph.input, *saved.graph.output]:
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(saved, "edited.onnx")
    numbers = np.int32([[2**24 + 1, 2**28, 5], [-(2**30), 1, 1]])
    outputs = rabbet.Model("edited.onnx", backend=backend).run({"x": [[np.nan, 9, -9], [0, 9, -9]], "n": numbers})
    assert_same(outputs["y"], np.float32([[np.nan, 0.5, 0.25], [0.5, 0.5, 0.25]]))
    assert_same(outputs["sum"], numbers.sum(1, dtype=np.int32) + 3)


def test_operators_give_all_their_results():
    graph = rabbet.Graph()

    def zeros(*shape):
        return graph.constant(np.zeros(shape, "f4"))

    def shapes(results):
        return [result.shape for result in results]

    sizes = {"steps": 5, "hidden_size": 2}
    gru = graph.gru(zeros(5, 1, 3), zeros(1, 6, 3), zeros(1, 6, 2), **sizes, bias=None, activations=["relu", "tanh"])
    lstm = graph.lstm(zeros(5, 1, 3), zeros(1, 8, 3), zeros(1, 8, 2), **sizes, return_sequence=True)
    cell = graph.lstm_cell(zeros(1, 3), zeros(8, 3), zeros(8, 2), zeros(1, 2), zeros(1, 2), hidden_size=2)
    assert shapes(gru) == [(1, 1, 2)]
    assert shapes(lstm) == [(1, 1, 2), (1, 1, 2), (5, 1, 1, 2)]
    assert shapes(cell) == [(1, 2)] * 2
    assert shapes(graph.split(zeros(6), split_count=3)) == [(2,)] * 3
    assert graph.resample2d(zeros(1, 1, 2, 2), scales=(2, 3)).shape == (1, 1, 4, 6)
    assert graph.reshape(zeros(1), new_shape=()).shape == ()


def test_a_wrong_call_on_a_graph_raises_where_it_is_made():
    graph = rabbet.Graph()
    x = graph.input("x", "float32", [2])
    with pytest.raises(TypeError, match=r"Graph\.constant"):
        graph.add(x, X)
    with pytest.raises(TypeError, match="no option 'axle'"):
        graph.softmax(x, axle=0)
    with pytest.raises(TypeError, match="float has no dtype"):
        graph.constant(1.0)
    with pytest.raises(errors.TensorMismatchError, match="float32, not int8"):
        graph.constant(X, "int8")
    with pytest.raises(AttributeError, match="no operator or attribute 'mat_mul'"):
        graph.mat_mul(x, x)
    with pytest.raises(errors.InvalidArgumentError, match=r"add 'sum'.*another graph"):
        graph.add(x, rabbet.Graph().input("x", "float32", [2]), label="sum")


def test_verify_compares_with_what_is_expected():
    path = models.linear()
    assert rabbet.verify(path, [({"x": X}, {"y": Y})])
    wrong = rabbet.verify(path, [({"x": X}, {"y": Y + 1})])
    assert not wrong
    assert wrong.details["outputs"][0]["max_abs"] == 1
    assert rabbet.verify(path, [({"x": X}, {"y": Y + 1})], atol=2)
    with pytest.raises(errors.InvalidArgumentError, match="steps cannot be -1"):
        rabbet.verify(path, steps=-1)
    with pytest.raises(errors.NotFoundError, match="'z'"):
        rabbet.verify(path, [{"z": X}])


def test_verify_generates_inputs_and_compares_backends():
    report = rabbet.verify(accumulator(), backend="openvino", against="onnxruntime", state=True)
    assert report.passed, report.summary
    assert report.details["backend"] == "openvino"


def test_verify_checks_the_adapter_that_a_model_would_apply():
    folder, adds = adapter_for_layer("adapter")
    assert rabbet.verify(layer(), [({"x": X}, {"y": Y + 2 * adds})], lora=folder, lora_scale=2)
    with pytest.raises(errors.InvalidArgumentError, match="as lora"):
        rabbet.verify(layer(), adapters=[rabbet.Adapter(folder)])


def test_later_opens_use_what_tune_chose():
    context = rabbet.Context(cache_dir="cache", threads=1)
    report = rabbet.tune(models.linear(), [({"x": X}, {"y": Y})], budget=0.1, context=context)
    info = rabbet.Model("model.onnx", context=context).info
    assert (info.tuned, info.backend) == (True, report.details["chosen"]["backend"])


def layer_arguments(decay_shape=(2, 70, 4)):
    shapes = {"query": (2, 70, 2, 8), "key": (2, 70, 1, 8), "value": (2, 70, 4, 6), "state": (2, 4, 8, 6)}
    arguments = {name: RANDOM.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    return arguments | {"decay": -RANDOM.random(decay_shape, "f4"), "beta": RANDOM.random((2, 70, 4), "f4")}


@pytest.mark.parametrize(("decay_shape", "threads"), [((2, 70, 4), 1), ((2, 70, 4, 8), 2)])
def test_gdn_follows_its_formula(decay_shape, threads):
    given = layer_arguments(decay_shape)
    query, key = (given[name] / np.linalg.norm(given[name], axis=-1, keepdims=True) for name in ("query", "key"))
    query, key, decay = query.repeat(2, axis=2), key.repeat(4, axis=2), given["decay"].reshape(2, 70, 4, -1)
    state, expected = given["state"].astype("f8"), []
    for token in range(70):
        state *= np.exp(decay[:, token, ..., None])
        surprise = given["value"][:, token] - np.einsum("bhkv,bhk->bhv", state, key[:, token])
        state += np.einsum("bhk,bhv,bh->bhkv", key[:, token], surprise, given["beta"][:, token])
        expected.append(0.5 * np.einsum("bhkv,bhk->bhv", state, query[:, token]))
    output = rabbet.gdn(**given, scale=0.5, normalize=True, threads=threads)
    np.testing.assert_allclose(output, np.stack(expected, axis=1), atol=1e-4)
    np.testing.assert_allclose(given["state"], state, atol=1e-4)


@pytest.mark.parametrize("name", ["query", "key", "value", "decay", "beta", "state"])
def test_gdn_refuses_a_wrong_tensor(name):
    given = layer_arguments()
    for wrong in (given[name].astype("f8"), given[name][..., 1:], given[name][0], given[name][:, :, :0]):
        with pytest.raises(errors.TensorMismatchError):
            rabbet.gdn(**given | {name: wrong})

"""Inferred types and shapes are those that ONNX Runtime really produces. A shape may be unknown, but never wrong."""

import collections
import functools
import json
import warnings

import numpy as np
import onnx
import pytest
from cli.driver import ROOT, shared_folder
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx_graph.probe import SEQUENCE, STRINGS, onnxruntime, probe, run_on_vendor


def undeclared(model):
    """A copy that declares only its inputs, and has every value of its main graph as an output."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.value_info[:], copy.graph.output[:]
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for node in copy.graph.node for name in node.output if name)
    return copy


def check(found, produced, symbols, tally, label):
    """Compares one model's values. `symbols` has the size of each symbol, which must be the same wherever it occurs."""
    for name, actual in produced.items():
        value, where = found["values"][name], f"{label}: {name}"
        if isinstance(actual, list):
            assert value["form"] & SEQUENCE, where
            actual = actual[0] if actual else None
        if not isinstance(actual, np.ndarray):
            continue
        if actual.dtype == object:
            assert value["form"] & STRINGS, where
        # The vendor hands Python the bytes of its narrow floats as uint8.
        elif not (actual.dtype == np.uint8 and value["dtype"] > onnx.TensorProto.BFLOAT16):
            assert value["dtype"] == helper.np_dtype_to_tensor_dtype(actual.dtype), where
        tally["values"] += 1
        if value["shape"] is None:
            continue
        assert len(value["shape"]) == actual.ndim, f"{where}: {value['shape']} against {actual.shape}"
        tally["ranks"] += 1
        tally["shapes"] += None not in value["shape"]
        for size, real in zip(value["shape"], actual.shape, strict=True):
            assert size is None or (symbols.setdefault(size, real) if isinstance(size, str) else size) == real, (
                f"{where}: {value['shape']} against {actual.shape}"
            )


@functools.cache
def node_cases():
    """Each case that the vendor runs, with its inputs and all the values that it gives."""
    np.random.seed(3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    ran = []
    for case in cases:
        model = undeclared(case.model)
        given = [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in case.data_sets[0][0]]
        given = [np.asarray(x) if isinstance(x, np.generic) else x for x in given]
        inputs = dict(zip((port.name for port in model.graph.input), given, strict=False))
        try:
            ran.append((case.name, model, inputs, run_on_vendor(model, inputs)))
        except Exception:
            continue
    assert len(ran) > 1200
    return ran


def with_symbols(model, inputs):
    symbols = {}
    for port in model.graph.input:
        for size in port.type.tensor_type.shape.dim:
            symbols[f"size_{size.dim_value}"] = size.dim_value
            size.dim_param = f"size_{size.dim_value}"
    return symbols


def with_constants(model, inputs):
    for name, value in inputs.items():
        if isinstance(value, np.ndarray) and value.dtype in (np.int32, np.int64):
            model.graph.initializer.append(numpy_helper.from_array(value, name))
    return {}


@pytest.mark.parametrize(
    ("change", "share_with_shapes"), [(lambda *_: {}, 0.8), (with_constants, 0.82), (with_symbols, 0.65)]
)
def test_node_cases(change, share_with_shapes):
    models = [undeclared(model) for _, model, _, _ in node_cases()]
    symbols = [change(model, inputs) for model, (_, _, inputs, _) in zip(models, node_cases(), strict=True)]
    tally = collections.Counter()
    for (name, _, _, produced), found, sizes in zip(node_cases(), probe(models), symbols, strict=True):
        check(found, produced, sizes, tally, name)
    print(len(models), dict(tally))
    assert tally["shapes"] > share_with_shapes * tally["values"]


def decoder_inputs(model, head_size):
    """Two rows of five tokens with empty caches, and the sizes that this gives the symbols."""
    inputs, symbols = {}, {}
    weights = {weight.name for weight in model.graph.initializer}
    for port in (port for port in model.graph.input if port.name not in weights):
        shape = []
        for axis, size in enumerate(port.type.tensor_type.shape.dim):
            name = size.dim_param
            open_size = 2 if "batch" in name else 0 if "past" in port.name and axis else 5
            shape.append(size.dim_value or symbols.setdefault(name, head_size if name == "kv_cache_dim" else open_size))
        dtype = helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        inputs[port.name] = np.full(shape, "mask" in port.name, dtype)
    return inputs, symbols


@pytest.mark.parametrize(
    "name",
    ["genai-llama/model.onnx", "optimum-llama/model.onnx", "optimum-t5/decoder_model_merged.onnx", "qwen3.5-tiny"],
)
def test_exported_models(name):
    path = ROOT / "tests/decoders" / name if name.endswith(".onnx") else shared_folder(name) / "model.onnx"
    model = undeclared(onnx.load(path))
    config = path.with_name("genai_config.json")
    head_size = json.loads(config.read_text())["model"]["decoder"]["head_size"] if config.exists() else None
    inputs, symbols = decoder_inputs(model, head_size)
    tally = collections.Counter()
    found = probe([model])[0]
    check(found, run_on_vendor(model, inputs), symbols, tally, name)
    print(dict(tally))
    assert "merged" in name or tally["ranks"] > 0.95 * tally["values"]


def defaults_of(schemas):
    """Pairs each operator's table entry with the defaults that its schema gives."""
    nodes = [helper.make_node(name, [], [], domain=domain) for domain, name in schemas]
    graphs = [helper.make_graph([node], "one", [], []) for node in nodes]
    for key, found in zip(schemas, probe([helper.make_model(graph) for graph in graphs]), strict=True):
        yield key, found["defaults"][key[1]], schemas[key]


def assert_defaults_agree(key, ours, theirs):
    for name, text in (setting.split("=") for setting in ours.split()):
        # Some of the vendor's schemas leave a default to the kernel, and a row may cover an operator without one.
        if name in theirs and theirs[name].type:
            value = helper.get_attribute_value(theirs[name])
            assert value == (text.encode() if isinstance(value, bytes) else np.float32(text)), (key, name)


def test_every_standard_operator_is_known_with_its_defaults():
    schemas = {
        (schema.domain, schema.name): {name: item.default_value for name, item in schema.attributes.items()}
        for schema in onnx.defs.get_all_schemas()
        if schema.domain in ("", "ai.onnx.ml")
    }
    for key, ours, theirs in defaults_of(schemas):
        assert ours is not None, key
        assert_defaults_agree(key, ours, theirs)


def test_the_defaults_of_the_vendors_operators():
    schemas = {
        (schema.domain, schema.name): {
            name: onnx.AttributeProto.FromString(item._default_value) for name, item in schema.attributes.items()
        }
        for schema in onnxruntime.capi._pybind_state.get_all_operator_schema()
        if schema.domain == "com.microsoft"
    }
    known = [found for found in defaults_of(schemas) if found[1] is not None]
    assert len(known) > 40
    for found in known:
        assert_defaults_agree(*found)

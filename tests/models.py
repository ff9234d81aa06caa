"""Writes the small models that the C tests open, into the folder given as the argument."""

import os
import sys
from pathlib import Path

import numpy as np
import tflite_models
from onnx import TensorProto, helper, numpy_helper

LARGE_TABLE_ELEMENTS = 300_000_000
# One vendor or both cannot pass these through an Identity.
CAST_ONLY_TYPES = {
    TensorProto.UINT4,
    TensorProto.INT4,
    TensorProto.UINT2,
    TensorProto.INT2,
    TensorProto.FLOAT4E2M1,
    TensorProto.FLOAT8E8M0,
}

INCREMENT_IR = """<?xml version="1.0"?>
<net name="increment" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="?" element_type="f32"/>
<output><port id="0" precision="FP32" names="x"><dim>-1</dim></port></output></layer>
<layer id="1" name="one" type="Const" version="opset1"><data element_type="f32" shape="1" offset="0" size="4"/>
<output><port id="0" precision="FP32"><dim>1</dim></port></output></layer>
<layer id="2" name="add" type="Add" version="opset1"><data auto_broadcast="numpy"/>
<input><port id="0" precision="FP32"><dim>-1</dim></port><port id="1" precision="FP32"><dim>1</dim></port></input>
<output><port id="2" precision="FP32" names="y"><dim>-1</dim></port></output></layer>
<layer id="3" name="result" type="Result" version="opset1">
<input><port id="0" precision="FP32"><dim>-1</dim></port></input></layer>
</layers><edges>
<edge from-layer="0" from-port="0" to-layer="2" to-port="0"/>
<edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>
<edge from-layer="2" from-port="2" to-layer="3" to-port="0"/>
</edges></net>
"""

# y = total + x, where the total is a variable of the model's own.
VARIABLE_IR = """<?xml version="1.0"?>
<net name="variable" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="1" element_type="f32"/>
<output><port id="0" precision="FP32" names="x"><dim>1</dim></port></output></layer>
<layer id="1" name="read" type="ReadValue" version="opset6">
<data variable_id="total" variable_type="f32" variable_shape="1"/>
<output><port id="0" precision="FP32"><dim>1</dim></port></output></layer>
<layer id="2" name="add" type="Add" version="opset1"><data auto_broadcast="numpy"/>
<input><port id="0" precision="FP32"><dim>1</dim></port><port id="1" precision="FP32"><dim>1</dim></port></input>
<output><port id="2" precision="FP32" names="y"><dim>1</dim></port></output></layer>
<layer id="3" name="result" type="Result" version="opset1">
<input><port id="0" precision="FP32"><dim>1</dim></port></input></layer>
<layer id="4" name="write" type="Assign" version="opset6"><data variable_id="total"/>
<input><port id="0" precision="FP32"><dim>1</dim></port></input>
<output><port id="1" precision="FP32"><dim>1</dim></port></output></layer>
</layers><edges>
<edge from-layer="0" from-port="0" to-layer="2" to-port="0"/>
<edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>
<edge from-layer="2" from-port="2" to-layer="3" to-port="0"/>
<edge from-layer="2" from-port="2" to-layer="4" to-port="0"/>
</edges></net>
"""


def port(name, shape, element_type=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element_type, shape)


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(), output.split(), **attributes)


def constant(name, values):
    return numpy_helper.from_array(np.asarray(values, np.float32), name)


def external(name, count, location, offset=0):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[count], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, "offset": offset, "length": 4 * count}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def save(name, nodes, inputs, outputs, weights=(), opset=17):
    opsets = [helper.make_opsetid("", opset)]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets))
    Path(name).parent.mkdir(exist_ok=True)
    Path(f"{name}.onnx").write_bytes(model.SerializeToString())


def save_sum_with(name, shape, addend):
    save(name, [node("Add", f"x {addend.name}", "y")], [port("x", shape)], [port("y", shape)], [addend])


def write_arithmetic():
    for name, shape in {"increment": ["n"], "static": [4], "scalar": [], "unranked": None}.items():
        save_sum_with(name, shape, constant("step", 1))
    save_sum_with("decrement", ["n"], constant("step", -1))
    rows = ["batch", 3]
    nodes = [node("Add", "x y", "sum"), node("Sub", "x y", "difference")]
    save("pair", nodes, [port("y", rows), port("x", rows)], [port("sum", rows), port("difference", rows)])

    # x to the power of 101: as slow as the caller makes x large.
    names = ["x", *(f"power{i}" for i in range(99)), "y"]
    nodes = [node("MatMul", f"{names[i]} x", names[i + 1]) for i in range(100)]
    save("power", nodes, [port("x", ["n", "n"])], [port("y", ["n", "n"])])

    random = np.random.default_rng(1)
    weights = [constant(name, random.normal(size=(256, 256)) / 16) for name in ("first", "second")]
    nodes = [node("MatMul", "x first", "a"), node("Tanh", "a", "b"), node("MatMul", "b second", "y")]
    save("dense", nodes, [port("x", ["n", 256])], [port("y", ["n", 256])], weights)


def write_odd_graphs():
    x, y, one = port("x", ["n"]), port("y", ["n"]), constant("one", 1)
    increment = node("Add", "x one", "y")
    save("echo", [increment], [x], [x, y], [one])
    save("unused", [increment], [port("unused", [1]), x], [y], [one])
    save("twins", [increment, node("Identity", "y", "twin")], [x], [y, port("twin", ["n"])], [one])
    save("identity", [node("Identity", "x", "y")], [x], [y])
    save("constant", [increment], [x], [y, port("table", [2])], [one, constant("table", [7, 8])])
    save("nonzero", [node("NonZero", "x", "y")], [x], [port("y", [1, None], TensorProto.INT64)])
    shape = port("shape", [2], TensorProto.INT64)
    save("reshape", [node("Reshape", "x shape", "y")], [x, shape], [port("y", [None, None])])
    packed = [port("x", [8], TensorProto.INT4)], [port("y", [8], TensorProto.INT4)]
    save("packed_identity", [node("Identity", "x", "y")], *packed, opset=21)
    save("unknown_operator", [node("NoSuchOperator", "x", "y")], [x], [y])

    branches = {
        name: helper.make_graph([node(operator, "x one", name)], name, [], [port(name, ["n"])])
        for name, operator in {"then_branch": "Add", "else_branch": "Sub"}.items()
    }
    save("branch", [node("If", "flag", "y", **branches)], [x, port("flag", [], TensorProto.BOOL)], [y], [one])


def write_external():
    save_sum_with("external/model", [512], external("weights", 512, "weights.bin"))
    np.arange(512, dtype=np.float32).tofile("external/weights.bin")
    save_sum_with("external/climbing", [512], external("weights", 512, "../external/weights.bin"))
    save_sum_with("external/absolute", [512], external("weights", 512, Path("external/weights.bin").resolve()))

    # The test that needs this model's weights makes them.
    tables = [external(f"table{i}", LARGE_TABLE_ELEMENTS, "large.bin", 4 * LARGE_TABLE_ELEMENTS * i) for i in (0, 1)]
    nodes = [node("Gather", "table0 x", "a"), node("Gather", "table1 x", "b"), node("Add", "a b", "y")]
    save("large", nodes, [port("x", [1], TensorProto.INT64)], [port("y", [1])], tables)


def write_types():
    """For each type by its number, a model that passes eight elements on, and eight elements."""
    for number in set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED}:
        opset = 25 if number >= TensorProto.FLOAT4E2M1 else 21
        nodes, shape = [node("Identity", "x", "y")], [8]
        if number in CAST_ONLY_TYPES:
            widen = node("Cast", "x", "real", to=TensorProto.FLOAT)
            rounding = {"round_mode": "nearest"} if number == TensorProto.FLOAT8E8M0 else {}
            nodes = [widen, node("Flatten", "real", "row", axis=0), node("Cast", "row", "y", to=number, **rounding)]
            shape = [1, 8]
        save(f"types/{number}", nodes, [port("x", [8], number)], [port("y", shape, number)], opset=opset)
        if number != TensorProto.STRING:
            values = np.array([1, 0.5, 1, 1, 2, 4, 0.5, 1]).astype(helper.tensor_dtype_to_np_dtype(number))
            Path(f"types/{number}.bin").write_bytes(numpy_helper.from_array(values).raw_data)


def write_state():
    """Accumulators give y = state + x, which is also their next state. A `shape` that does not fit fails a run."""
    for name, rows in {"accumulate": ["batch", 2], "accumulate_static": [1, 2]}.items():
        nodes = [node("Add", "state x", "new_state"), node("Mul", "new_state one", "y")]
        inputs, outputs = [port("x", rows), port("state", rows)], [port("y", rows), port("new_state", rows)]
        save(name, nodes, inputs, outputs, [constant("one", 1)])
        nodes[1] = node("Reshape", "new_state shape", "y")
        inputs.append(port("shape", [2], TensorProto.INT64))
        save(f"{name}_failing", nodes, inputs, [port("y", [None, None]), outputs[1]])
    for name, (before, after) in {"history": ("length", "total"), "history_unnamed": (None, None)}.items():
        nodes = [node("Concat", "earlier x", "later", axis=0), node("ReduceSum", "later", "y")]
        save(name, nodes, [port("x", [1]), port("earlier", [before])], [port("y", [1]), port("later", [after])])
    # y is the x of the run before. Both nodes are mere views, which a vendor may leave in their inputs' memory.
    nodes = [node("Reshape", "x rows", "new_state"), node("Reshape", "state rows", "y")]
    ports = [port(name, ["batch", 2]) for name in ("x", "state", "y", "new_state")]
    save("delay", nodes, ports[:2], ports[2:], [numpy_helper.from_array(np.int64([-1, 2]), "rows")])
    Path("variable.xml").write_text(VARIABLE_IR)


def write_narrow_types():
    """Each doubles its input, in float32 between two conversions."""
    double = node("Add", "real real", "doubled")
    for name, number in {"half": TensorProto.FLOAT16, "bfloat": TensorProto.BFLOAT16}.items():
        nodes = [node("Cast", "x", "real", to=TensorProto.FLOAT), double, node("Cast", "doubled", "y", to=number)]
        save(name, nodes, [port("x", ["n"], number)], [port("y", ["n"], number)])
    nodes = [
        node("DequantizeLinear", "x scales zeros", "real", axis=-1),
        double,
        node("QuantizeLinear", "doubled scale zero", "y"),
    ]
    zero_points = [numpy_helper.from_array(np.int8([0, 10]), "zeros"), numpy_helper.from_array(np.uint8(100), "zero")]
    weights = [constant("scales", [0.5, 0.25]), constant("scale", 2), *zero_points]
    save("quantised", nodes, [port("x", ["n", 2], TensorProto.INT8)], [port("y", ["n", 2], TensorProto.UINT8)], weights)


def write_vendor_formats():
    Path("increment.xml").write_text(INCREMENT_IR)
    np.ones(1, np.float32).tofile("increment.bin")

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = "increment.ort"
    onnxruntime.InferenceSession("increment.onnx", options, providers=["CPUExecutionProvider"])


def link_suite():
    """The conformance suite opens each model by one name in every format."""
    for path in list(Path().rglob("*.onnx")):
        link = Path("onnx", path.with_suffix(""))
        link.parent.mkdir(exist_ok=True, parents=True)
        link.unlink(missing_ok=True)
        link.symlink_to(path.resolve())


if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    write_arithmetic()
    write_odd_graphs()
    write_external()
    write_types()
    write_state()
    write_narrow_types()
    write_vendor_formats()
    link_suite()
    tflite_models.write_all()

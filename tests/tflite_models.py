"""The TFLite twins of the conformance suite's models in models.py, and the models that only TFLite can express."""

from pathlib import Path

import numpy as np
from onnx import TensorProto
from tflite_writer import Graph, Type, serialise

TYPES = {
    TensorProto.FLOAT: Type.FLOAT32,
    TensorProto.DOUBLE: Type.FLOAT64,
    TensorProto.FLOAT8E4M3FN: Type.FLOAT8_E4M3FN,
    TensorProto.FLOAT8E5M2: Type.FLOAT8_E5M2,
    **{number: getattr(Type, name) for name, number in TensorProto.DataType.items() if hasattr(Type, name)},
}


def save(name: str, *graphs: Graph) -> None:
    path = Path("tflite", name)
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(serialise(*graphs))


def increment(shape=(-1,), key="serving_default", step=1) -> Graph:
    return Graph(key).tensor("x y", shape).constant("step", step).node("ADD", "x step", "y", "Add")


def write_arithmetic():
    for name, shape in {"increment": [-1], "static": [4], "scalar": [], "unranked": []}.items():
        save(name, increment(shape).ports("x", "y"))
    pair = Graph().tensor("x y sum difference", [-1, 3]).ports("y x", "sum difference")
    save("pair", pair.node("ADD", "x y", "sum", "Add").node("SUB", "x y", "difference", "Sub"))

    # A run is cancelled only between XNNPACK's parts of the graph. It lacks REVERSE_V2, so two of those end a part.
    power = Graph().tensor("x y", [-1, -1]).constant("axis", [0], "int32").ports("x", "y")
    for i in range(99):
        power.tensor(f"a{i} b{i} c{i}", [-1, -1])
        power.node("BATCH_MATMUL", f"c{i - 1} x" if i else "x x", f"a{i}", "BatchMatMul")
        power.node("REVERSE_V2", f"a{i} axis", f"b{i}").node("REVERSE_V2", f"b{i} axis", f"c{i}")
    save("power", power.node("BATCH_MATMUL", "c98 x", "y", "BatchMatMul"))

    random = np.random.default_rng(1)
    dense = Graph().tensor("x a b y", [-1, 256]).ports("x", "y")
    dense.constant("first", random.normal(size=(256, 256)) / 16).constant("second", random.normal(size=(256, 256)) / 16)
    dense.node("FULLY_CONNECTED", "x first -", "a", "FullyConnected").node("TANH", "a", "b")
    save("dense", dense.node("FULLY_CONNECTED", "b second -", "y", "FullyConnected"))


def write_odd_graphs():
    save("echo", increment().ports("x", "x y"))
    save("unused", increment().tensor("unused", [1]).ports("unused x", "y"))
    save("twins", increment().ports("x", "y twin=y"))
    save("identity", Graph().tensor("x", [-1]).ports("x", "y=x"))
    save("constant", increment().constant("table", [7, 8]).ports("x", "y table"))
    nonzero = Graph().tensor("x", [-1]).tensor("places", [-1, 1], Type.INT64).tensor("y", [1, -1], Type.INT64)
    nonzero.constant("order", [1, 0], "int32").node("WHERE", "x", "places").node("TRANSPOSE", "places order", "y")
    save("nonzero", nonzero.ports("x", "y"))
    save("reshape", reshape(Graph().tensor("x", [-1]), "x").ports("x shape", "y"))
    save("unknown_operator", Graph().tensor("x y", [-1]).node("NoSuchOperator", "x", "y").ports("x", "y"))
    branch = Graph().tensor("x y", [-1]).tensor("flag", [], Type.BOOL).ports("x flag", "y")
    branch.node("IF", "flag x", "y", "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    save("branch", branch, *(increment(key=None, step=step).ports("x", "y") for step in (1, -1)))


def reshape(graph: Graph, source: str) -> Graph:
    graph.tensor("shape", [2], Type.INT64).tensor("narrow", [2], Type.INT32).tensor("y", [-1, -1])
    return graph.node("CAST", "shape", "narrow").node("RESHAPE", f"{source} narrow", "y")


def write_types():
    for number, dtype in TYPES.items():
        graph = Graph().tensor("x y", [8], dtype).constant("shape", [8], "int32")
        save(f"types/{number}", graph.node("RESHAPE", "x shape", "y").ports("x", "y"))
    for name, dtype in {"half": Type.FLOAT16, "bfloat": Type.BFLOAT16}.items():
        graph = Graph().tensor("x y", [-1], dtype).tensor("real doubled", [-1]).node("CAST", "x", "real")
        save(name, graph.node("ADD", "real real", "doubled", "Add").node("CAST", "doubled", "y").ports("x", "y"))
    graph = Graph().tensor("real doubled", [-1, 2]).ports("x", "y")
    graph.tensor("x", [-1, 2], Type.INT8, scale=[0.5, 0.25], zeroPoint=[0, 10], quantizedDimension=1)
    graph.tensor("y", [-1, 2], Type.UINT8, scale=[2], zeroPoint=[100])
    graph.node("DEQUANTIZE", "x", "real").node("ADD", "real real", "doubled", "Add").node("QUANTIZE", "doubled", "y")
    save("quantised", graph)


def write_state():
    for name, rows in {"accumulate": [-1, 2], "accumulate_static": [1, 2]}.items():
        plain, failing = (
            Graph().tensor("x state new_state y", rows).node("ADD", "state x", "new_state", "Add") for _ in range(2)
        )
        save(name, plain.constant("one", 1).node("MUL", "new_state one", "y", "Mul").ports("x state", "y new_state"))
        save(f"{name}_failing", reshape(failing, "new_state").ports("x state shape", "y new_state"))
    delay = Graph().tensor("x state y new_state", [-1, 2]).constant("rows", [-1, 2], "int32")
    delay.node("RESHAPE", "x rows", "new_state").node("RESHAPE", "state rows", "y")
    save("delay", delay.ports("x state", "y new_state"))


def cached_sum(key: str, tokens: int) -> Graph:
    """As litert-torch writes a decoder: the cache goes in and out under one name. y is the sum of the cache."""
    graph = Graph(key).tensor("cache updated", [8]).tensor("x", [tokens]).tensor("input_pos", [1], Type.INT32)
    graph.tensor("y", [1]).constant("axis", [0], "int32").node("DYNAMIC_UPDATE_SLICE", "cache x input_pos", "updated")
    graph.node("SUM", "updated axis", "y", "Reducer", keepDims=True)
    return graph.ports("x input_pos kv_cache_k_0=cache", "y kv_cache_k_0=updated")


def variable_graph(key: str | None) -> Graph:
    return Graph(key).tensor("handle", [], Type.RESOURCE).node("VAR_HANDLE", "", "handle", "VarHandle", sharedName="v")


def with_variable(key: str, operator: str, options: str) -> Graph:
    """y = total OPERATOR x, which becomes the total. The third graph starts it at 1."""
    graph = variable_graph(key).tensor("x total y", [1]).node("CALL_ONCE", "", "", "CallOnce", initSubgraphIndex=2)
    graph.node("READ_VARIABLE", "handle", "total").node(operator, "total x", "y", options)
    return graph.node("ASSIGN_VARIABLE", "handle y", "").ports("x", "y")


def write_threaded():
    """The vendor's built-in kernel for this convolution starts threads."""
    graph = Graph().tensor("x y", [-1, 256]).tensor("image sums", [1, 64, 64, 32]).ports("x", "y")
    graph.constant("image_shape", [1, 64, 64, 32], "int32").constant("rows", [-1, 256], "int32")
    graph.constant("filters", np.ones((32, 3, 3, 32))).constant("bias", np.zeros(32))
    graph.node("RESHAPE", "x image_shape", "image")
    graph.node("CONV_2D", "image filters bias", "sums", "Conv2D", strideH=1, strideW=1).node(
        "RESHAPE", "sums rows", "y"
    )
    save("convolution", graph)
    graph.tensor("handle", [], Type.RESOURCE).node("VAR_HANDLE", "", "handle", "VarHandle", sharedName="v")
    save("convolution_with_variable", graph.node("ASSIGN_VARIABLE", "handle y", ""))


def write_entries():
    other = increment(key="other").ports("x", "y")
    save("prefill_decode", cached_sum("prefill", 3), cached_sum("decode", 1), other)
    start = variable_graph(None).constant("one", [1]).node("ASSIGN_VARIABLE", "handle one", "")
    save("variable", with_variable("add", "ADD", "Add"), with_variable("multiply", "MUL", "Mul"), start)


def write_all():
    write_arithmetic()
    write_odd_graphs()
    write_types()
    write_state()
    write_threaded()
    write_entries()

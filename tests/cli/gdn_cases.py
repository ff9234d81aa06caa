"""Gated DeltaNet data folders, computed in NumPy, and models that should agree with them."""

from pathlib import Path

import numpy as np
import onnx
from cli.models import port
from onnx import helper, numpy_helper

HEADS, SIZE, TOKENS = 2, 16, 5
INPUTS = ["query", "key", "value", "decay", "beta", "state"]
Arrays = dict[str, np.ndarray]


def recur(data: Arrays) -> Arrays:
    """The expected results, in float64."""
    state = data["state"].astype(np.float64)
    outputs = []
    for query, key, value, decay, beta in zip(*(data[name].astype(np.float64) for name in INPUTS[:5]), strict=True):
        state = state * np.exp(decay)[:, :, None]
        update = beta * (value - np.einsum("hkv,hk->hv", state, key))
        state = state + np.einsum("hk,hv->hkv", key, update)
        outputs.append(np.einsum("hkv,hk->hv", state, query) / np.sqrt(query.shape[-1]))
    return {"output": np.stack(outputs), "new_state": state}


def make(tokens: int = TOKENS, size: int = SIZE, per_head: bool = False) -> Arrays:
    random = np.random.default_rng(1)
    query, key, value = random.normal(size=(3, tokens, HEADS, size))
    data = {
        "query": query / np.linalg.norm(query, axis=-1, keepdims=True),
        "key": key / np.linalg.norm(key, axis=-1, keepdims=True),
        "value": value,
        "decay": random.uniform(-0.5, 0, (tokens, HEADS, 1 if per_head else size)),
        "beta": random.uniform(0, 1, (tokens, HEADS, 1)),
        "state": random.normal(size=(HEADS, size, size)),
    }
    return data | recur(data)


def write(data: Arrays) -> str:
    Path("data").mkdir(exist_ok=True)
    for name, values in data.items():
        values.astype("<f4").tofile(f"data/{name}.f32")
    return "data"


def save(path: str, nodes, shapes: dict, dtype=np.float32) -> str:
    inputs = [port(name, dtype, shapes[name]) for name in INPUTS]
    outputs = [port("output", dtype, shapes["value"]), port("new_state", dtype, shapes["state"])]
    opsets = [
        helper.make_opsetid("", 21),
        *(helper.make_opsetid(name, 1) for name in {n.domain for n in nodes} if name),
    ]
    graph = helper.make_graph(nodes, "gdn", inputs, outputs)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)
    return path


def linear_attention(tokens: int | str, per_head: bool = False, scale: float = 0.0) -> str:
    """ONNX Runtime's own operator."""
    node = helper.make_node(
        "LinearAttention",
        ["query", "key", "value", "state", "decay", "beta"],
        ["output", "new_state"],
        domain="com.microsoft",
        q_num_heads=HEADS,
        kv_num_heads=HEADS,
        update_rule="gated_delta",
        scale=scale,
    )
    batch = "batch" if isinstance(tokens, str) else 1
    wide, narrow = [batch, tokens, HEADS * SIZE], [batch, tokens, HEADS]
    shapes = dict.fromkeys(INPUTS, wide) | {"beta": narrow, "state": [batch, HEADS, SIZE, SIZE]}
    return save(f"attention-{tokens}-{scale}.onnx", [node], shapes | ({"decay": narrow} if per_head else {}))


def unrolled(tokens: int, dtype=np.float32) -> str:
    """Plain operators, with no batch dimension. Each token's vectors are rows of [heads, 1, size]."""
    nodes = []

    def add(operator: str, *inputs: str, name: str = "", **attributes) -> str:
        name = name or f"v{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(value: np.ndarray) -> str:
        return add("Constant", value=numpy_helper.from_array(value))

    def swap(name: str, *order: int) -> str:
        return add("Transpose", name, perm=order)

    state, outputs = "state", []
    for token in range(tokens):
        index = constant(np.array([token]))
        query, key, value, decay, beta = (swap(add("Gather", name, index), 1, 0, 2) for name in INPUTS[:5])
        state = add("Mul", state, swap(add("Exp", decay), 0, 2, 1))
        update = add("Mul", beta, add("Sub", value, add("MatMul", key, state)))
        state = add("Add", state, add("Mul", swap(key, 0, 2, 1), update))
        outputs.append(swap(add("MatMul", query, state), 1, 0, 2))
    add("Mul", add("Concat", *outputs, axis=0), constant(np.array(SIZE**-0.5, dtype)), name="output")
    add("Identity", state, name="new_state")
    shapes = {name: [tokens, HEADS, 1 if name == "beta" else SIZE] for name in INPUTS}
    return save(f"unrolled-{tokens}.onnx", nodes, shapes | {"state": [HEADS, SIZE, SIZE]}, dtype)

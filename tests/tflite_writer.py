"""Writes small TFLite files, through the schema that LiteRT's wheel carries."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

Type = schema.TensorType


def table(kind: str, **fields):
    made = getattr(schema, f"{kind}T")()
    assert set(fields) <= set(vars(made)), kind
    vars(made).update(fields)
    return made


@dataclass
class Graph:
    """Tensors go by name, and a size of -1 is dynamic. A graph with a key gets a signature."""

    key: str | None = "serving_default"
    tensors: dict = field(default_factory=dict)
    data: dict = field(default_factory=dict)
    nodes: list = field(default_factory=list)
    inputs: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)

    def tensor(self, names: str, shape, dtype=Type.FLOAT32, **quantization) -> "Graph":
        for name in names.split():
            self.tensors[name] = table(
                "Tensor",
                name=f"{self.key}/{name}" if self.key else name,
                shape=[1 if size < 0 else size for size in shape],
                shapeSignature=list(shape) if -1 in shape else None,
                type=dtype,
                quantization=table("QuantizationParameters", **quantization) if quantization else None,
            )
        return self

    def constant(self, name: str, values, dtype="float32") -> "Graph":
        self.data[name] = np.asarray(values, dtype)
        return self.tensor(name, self.data[name].shape, getattr(Type, dtype.upper()))

    def node(self, operator: str, inputs: str, outputs: str, options: str | None = None, **fields) -> "Graph":
        """An operator that is not built in is a custom one. An input of "-" is left out."""
        self.nodes.append((operator, inputs.split(), outputs.split(), options, fields))
        return self

    def ports(self, inputs: str, outputs: str) -> "Graph":
        """Each is NAME, or NAME=TENSOR."""
        for ports, text in (self.inputs, inputs), (self.outputs, outputs):
            ports.update((word.split("=")[0], word.split("=")[-1]) for word in text.split())
        return self


def add_operator(model, index: dict, operator: str, inputs, outputs, options, fields):
    code = getattr(schema.BuiltinOperator, operator, schema.BuiltinOperator.CUSTOM)
    custom = operator if code == schema.BuiltinOperator.CUSTOM else None
    model.operatorCodes.append(
        table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=custom)
    )
    node = table(
        "Operator",
        opcodeIndex=len(model.operatorCodes) - 1,
        inputs=[-1 if name == "-" else index[name] for name in inputs],
        outputs=[index[name] for name in outputs],
    )
    if options:
        node.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
        node.builtinOptions = table(f"{options}Options", **fields)
    return node


def add_graph(model, graph: Graph, buffer_of: dict | None) -> None:
    index = {name: i for i, name in enumerate(graph.tensors)}
    for name, values in graph.data.items():
        fresh = len(model.buffers)
        graph.tensors[name].buffer = fresh if buffer_of is None else buffer_of.setdefault(values.tobytes(), fresh)
        model.buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
    if graph.key:
        inputs, outputs = (
            [table("TensorMap", name=name, tensorIndex=index[tensor]) for name, tensor in ports.items()]
            for ports in (graph.inputs, graph.outputs)
        )
        place = len(model.subgraphs)
        model.signatureDefs.append(
            table("SignatureDef", signatureKey=graph.key, subgraphIndex=place, inputs=inputs, outputs=outputs)
        )
    # As in real files, a signature's order is not its subgraph's.
    order = -1 if graph.key else 1
    model.subgraphs.append(
        table(
            "SubGraph",
            name=graph.key,
            tensors=list(graph.tensors.values()),
            inputs=[index[name] for name in graph.inputs.values()][::order],
            outputs=[index[name] for name in graph.outputs.values()][::order],
            operators=[add_operator(model, index, *node) for node in graph.nodes],
        )
    )


def serialise(*graphs: Graph, share_buffers=False) -> bytes:
    """With `share_buffers`, constants of the same bytes have one buffer, as the converter writes them."""
    buffer_of = {} if share_buffers else None
    model = table("Model", version=3, operatorCodes=[], subgraphs=[], signatureDefs=[], buffers=[table("Buffer")])
    for graph in graphs:
        add_graph(model, graph, buffer_of)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())

"""Writes the demo's stand-in for MiniLM: the same inputs and output, with one axis for each word."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MARKS = ["[CLS]", "[SEP]", "[UNK]"]
TEXT = "the cat is sleeping on sofa a kitten resting couch stock markets fell sharply today"


def main() -> None:
    words = MARKS + TEXT.split()
    table = np.eye(len(words), dtype=np.float32)
    table[: len(MARKS)] = 0
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"])
        for name in ("input_ids", "attention_mask", "token_type_ids")
    ]
    output = helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["batch", "tokens", len(words)])
    lookup = helper.make_node("Gather", ["table", "input_ids"], [output.name])
    graph = helper.make_graph([lookup], "word_overlap", inputs, [output], [numpy_helper.from_array(table, "table")])
    here = Path(__file__)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), here.with_suffix(".onnx")
    )
    tokenizer = {
        "normalizer": {"type": "BertNormalizer"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {"type": "WordPiece", "unk_token": "[UNK]", "vocab": {word: i for i, word in enumerate(words)}},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 1]},
    }
    here.with_name("tokenizer.json").write_text(json.dumps(tokenizer, indent=1) + "\n")


if __name__ == "__main__":
    main()

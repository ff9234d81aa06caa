"""Prints one sentence's embedding. It takes the module to use as `ort`, a tokenizer, a model, and perhaps a word to
turn the optimiser off."""

import importlib
import sys

import numpy as np
from tokenizers import Tokenizer

module, tokenizer, model, *unoptimised = sys.argv[1:]
ort = importlib.import_module(module)

options = ort.SessionOptions()
if unoptimised:
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
splitter = Tokenizer.from_file(tokenizer)
splitter.no_padding()
ids = np.array([splitter.encode("A rabbet is a groove cut along the edge of a board.").ids])
feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
mean = session.run(None, feed)[0][0].mean(axis=0)
print((mean / np.linalg.norm(mean)).tolist())

"""Opens a model, compiles it once in a sandbox, caches the result, and runs it on NumPy or DLPack tensors.

    model = rabbet.Model("model.onnx")
    outputs = model.run({"x": x})

After `import rabbet as ort`, ordinary ONNX Runtime code runs too. docs/python.md is the manual.
"""

from . import _abi, errors
from ._adapter import Adapter
from ._analysis import Report, tune, verify
from ._cache import CacheEntry, CacheReport
from ._context import Backend, Context
from ._descriptions import Entry, Metadata, ModelInfo, Port
from ._gdn import gdn
from ._generator import Generator, Reply
from ._graph import Graph, Operand
from ._model import Model
from ._ort_options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
from ._ort_session import InferenceSession, ModelMetadata, NodeArg, get_available_providers
from ._session import Session
from ._tokenizer import Tokenizer
from .errors import Error

__version__ = _abi.decode(_abi.library.rabbet_version())

__all__ = [
    "Adapter",
    "Backend",
    "CacheEntry",
    "CacheReport",
    "Context",
    "Entry",
    "Error",
    "ExecutionMode",
    "Generator",
    "Graph",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Metadata",
    "Model",
    "ModelInfo",
    "ModelMetadata",
    "NodeArg",
    "Operand",
    "Port",
    "Reply",
    "Report",
    "RunOptions",
    "Session",
    "SessionOptions",
    "Tokenizer",
    "errors",
    "gdn",
    "get_available_providers",
    "tune",
    "verify",
]

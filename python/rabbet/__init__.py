"""Opens a model, compiles it once in a sandbox, caches the result, and runs it on NumPy or DLPack tensors.

    model = rabbet.Model("model.onnx")
    outputs = model.run({"x": x})

After `import rabbet as ort`, ONNX Runtime code runs too. A name that rabbet lacks is looked for in that package.
docs/python.md is the manual.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _abi, _ort_modules, errors
from ._adapter import Adapter
from ._cache import CacheEntry, CacheReport
from ._context import Backend, Context
from ._descriptions import Entry, Metadata, ModelInfo, Port
from ._graph import Graph, Operand
from ._model import Model
from ._ort_modules import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_device,
    get_version_string,
    replace_onnxruntime,
    set_default_logger_verbosity,
    set_seed,
)
from ._ort_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from ._ort_session import InferenceSession, ModelMetadata, NodeArg, get_available_providers
from ._ort_values import IOBinding, OrtValue
from ._session import Session
from .errors import Error

__version__ = _abi.decode(_abi.library.rabbet_version())

# These are imported on first use, so that `import rabbet` takes no longer than `import onnxruntime`.
if TYPE_CHECKING:
    from ._analysis import Report, tune, verify
    from ._gdn import gdn
    from ._generator import Generator, Reply
    from ._tokenizer import Tokenizer
else:
    _LATE = {"Report": "analysis", "tune": "analysis", "verify": "analysis", "gdn": "gdn"}
    _LATE |= {"Generator": "generator", "Reply": "generator", "Tokenizer": "tokenizer"}

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            return _ort_modules.find_name("", name)
        return globals().setdefault(name, getattr(import_module(f"._{_LATE[name]}", __name__), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Adapter",
    "Backend",
    "CacheEntry",
    "CacheReport",
    "Context",
    "Entry",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Generator",
    "Graph",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Metadata",
    "Model",
    "ModelInfo",
    "ModelMetadata",
    "NodeArg",
    "Operand",
    "OrtValue",
    "Port",
    "Reply",
    "Report",
    "RunOptions",
    "Session",
    "SessionOptions",
    "Tokenizer",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "errors",
    "gdn",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "tune",
    "verify",
]

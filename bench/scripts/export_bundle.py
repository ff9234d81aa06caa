"""Takes a repository and a folder, and converts the one into a .litertlm bundle in the other."""

import runpy
import sys
from importlib import import_module
from types import ModuleType

# The exporter imports TensorFlow, without declaring it, for a schema that LiteRT has too.
stand_in = ModuleType("tensorflow.lite.python")
vars(stand_in)["schema_py_generated"] = import_module("ai_edge_litert.schema_py_generated")
sys.modules[stand_in.__name__] = stand_in

sys.argv[1:] = ["export_hf", *sys.argv[1:], "--prefill_lengths=128", "--cache_length=1024"]
runpy.run_module("litert_torch.cli", run_name="__main__")

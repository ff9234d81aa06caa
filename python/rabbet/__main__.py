"""Runs a Python program with rabbet in ONNX Runtime's place."""

import builtins
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

from . import replace_onnxruntime

USAGE = "usage: python -m rabbet SCRIPT [ARGUMENT...]\n       python -m rabbet -m MODULE [ARGUMENT...]"


def refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def find_module(name: str) -> ModuleSpec:
    spec = find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = find_spec(f"{name}.__main__")
    return spec or refuse(f"rabbet: there is no module {name!r} to run")


def find_script(name: str) -> ModuleSpec:
    path = os.path.abspath(name)
    # A folder or a zip file is run by its __main__.py.
    inner = PathFinder.find_spec("__main__", [path])
    if not inner and not os.path.isfile(path):
        refuse(f"rabbet: there is no script {name!r}")
    # As the interpreter does, the script's folder takes the place of the working one, unless -P left that out.
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = path if inner else os.path.dirname(os.path.realpath(path))
    return inner or ModuleSpec("__main__", SourceFileLoader("__main__", path), origin=path)


def main() -> None:
    arguments = sys.argv[1:]
    is_module = arguments[:1] == ["-m"]
    if arguments[:1] in (["-h"], ["--help"]):
        print(f"{USAGE}\n\n{__doc__}")
        return
    if len(arguments) <= is_module:
        refuse(USAGE)
    replace_onnxruntime()
    sys.argv = arguments[is_module:]
    spec = (find_module if is_module else find_script)(sys.argv[0])
    loader: Any = spec.loader
    # runpy would take the module away again when its body ends, while threads and exit handlers still need it.
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=spec.origin, __loader__=loader, __builtins__=builtins)
    if is_module:
        vars(module).update(__spec__=spec, __package__=spec.parent)
        sys.argv[0] = spec.origin or sys.argv[0]
    exec(loader.get_code(spec.name), vars(module))


main()

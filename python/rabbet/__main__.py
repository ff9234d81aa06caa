"""Runs a Python program with rabbet in ONNX Runtime's place."""

import os
import runpy
import sys

from . import replace_onnxruntime

USAGE = "usage: python -m rabbet SCRIPT [ARGUMENT...]\n       python -m rabbet -m MODULE [ARGUMENT...]"


def main() -> None:
    arguments = sys.argv[1:]
    is_module = arguments[:1] == ["-m"]
    if arguments[:1] in (["-h"], ["--help"]):
        print(f"{USAGE}\n\n{__doc__}")
        return
    if len(arguments) <= is_module or not (is_module or os.path.exists(arguments[0])):
        print(USAGE if len(arguments) <= is_module else f"rabbet: there is no script {arguments[0]!r}", file=sys.stderr)
        sys.exit(2)
    replace_onnxruntime()
    sys.argv = arguments[is_module:]
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    # As the interpreter does, the script's folder takes the place of the working one, unless -P left that out.
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")


main()

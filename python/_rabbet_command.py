"""Starts the `rabbet` command of a wheel. It is outside the package, so that it need not wait for NumPy to load."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "rabbet", "bin", "rabbet")
    os.execv(program, [program, *sys.argv[1:]])

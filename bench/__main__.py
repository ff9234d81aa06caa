"""The command behind ./dev bench. It prints the tables of docs/performance.md, and more."""

import argparse
import tempfile
from pathlib import Path

from . import (
    adapters,
    bundles,
    cache,
    gdn,
    generating,
    graphs,
    language,
    packages,
    perplexity,
    python_package,
    spine,
    staging,
    state,
    tuning,
)
from .harness import BUILD, Settings

BENCHMARKS = {
    "open": spine.opens,
    "cache": cache.sizes,
    "run": spine.runs,
    "sharing": spine.sharing,
    "overhead": spine.overhead,
    "staging": staging.staging,
    "language": language.speed,
    "language-open": language.opens,
    "tokenizer": generating.tokenizing,
    "sampling": generating.sampling,
    "first-word": generating.first_word,
    "bundle": bundles.compare,
    "turns": generating.turns,
    "perplexity": perplexity.compare,
    "stream": state.stream,
    "gdn": gdn.gdn,
    "adapters": adapters.adapters,
    "graphs": graphs.graphs,
    "tune": tuning.tuning,
    "python-call": python_package.call,
    "python-script": python_package.script,
    "python-import": python_package.importing,
    "packages": packages.compare,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description="Times rabbet and its peers, interleaved.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--backends", nargs="+", default=["onnxruntime", "openvino", "litert"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--match", default="", help="only the models whose name holds this")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {name!r}")
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        settings = Settings(arguments.backends, arguments.threads, arguments.rounds, arguments.match, Path(scratch))
        print("Each figure is a median, with the quartiles in brackets. Pairs are vendor / rabbet.")
        for name in arguments.names or BENCHMARKS:
            BENCHMARKS[name](settings)


if __name__ == "__main__":
    main()

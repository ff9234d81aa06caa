"""Embeds each line of a text file with MiniLM on Ray Data, and writes Parquet files.

    hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx tokenizer.json --local-dir minilm
    python examples/embed_on_ray.py minilm sentences.txt embeddings

The model reaches each worker as its path and options. The first process on a node compiles it, and the others wait
for that and load the result. This starts a cluster on one machine. On several, join yours with ray.init(address=...),
and have the files at the same paths on each. It needs ray[data].
"""

import argparse
import os
import site
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import rabbet

MOST_TOKENS = 256


class Embed:
    def __init__(self, model: rabbet.Model, tokenizer: rabbet.Tokenizer) -> None:
        self.model = model
        self.tokenizer = tokenizer

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        rows = [self.tokenizer.encode(text) for text in batch["text"]]
        # MiniLM was trained on this many tokens. The last one closes the text.
        rows = [[*row[:-1][: MOST_TOKENS - 1], row[-1]] for row in rows]
        mask = np.array([np.arange(max(map(len, rows))) < len(row) for row in rows], np.int64)
        ids = np.zeros_like(mask)
        ids[mask == 1] = np.concatenate(rows)
        outputs = self.model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
        sums = (outputs["last_hidden_state"] * mask[..., None].astype(np.float32)).sum(axis=1)
        embeddings = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return {"text": batch["text"], "embedding": embeddings, "cache": [self.model.info.cache] * len(ids)}


def keep_ray_on_this_machine(home: Path) -> None:
    """Even without usage statistics, Ray asks the clouds' metadata services where it is, unless it finds this file."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    # The last, despite its name, keeps a cluster to the loopback address on any system.
    os.environ.update(HOME=str(home), RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")


def embed_file(arguments: argparse.Namespace) -> None:
    # Ray reads its variables as it is imported.
    import ray

    model = rabbet.Model(arguments.model, threads=1)
    tokenizer = rabbet.Tokenizer(arguments.model)
    # One more CPU reads and writes.
    with ray.init(address="local", num_cpus=arguments.workers + 1, include_dashboard=False):
        lines = ray.data.read_text(os.path.abspath(arguments.text))
        workers = ray.data.ActorPoolStrategy(size=arguments.workers)
        embedded = lines.map_batches(Embed, fn_constructor_args=(model, tokenizer), batch_size=32, compute=workers)
        embedded.write_parquet(os.path.abspath(arguments.output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "text", "output"):
        parser.add_argument(name)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        keep_ray_on_this_machine(Path(home))
        embed_file(arguments)


if __name__ == "__main__":
    main()

"""Adapters that PEFT saved, on models as they were exported, against PEFT's own results."""

import json
import os
import shutil
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from cli.driver import BACKENDS, BUILD, ROOT, UNDER_ASAN, shared_folder

DATA = ROOT / os.environ.get("RABBET_TEST_DATA", "../shared/data") / "lora/peft"
CASES = json.loads((DATA / "cases.json").read_text()) if DATA.is_dir() else [{"name": "absent"}]
REFUSALS = {"bert_other_width": "layer has 32 inputs", "bert_other_depth": "layer.2", "cnnbn_folded": "BatchNorm"}
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


def arguments(folder: Path, case: dict, base: Path | None = None) -> list:
    inputs = [word for name, file in case["inputs"].items() for word in ("--input", f"{name}={folder / file}")]
    return [base or folder / case["base"], *inputs, "--lora", folder / case["adapter"]]


def check(rabbet, folder: Path, case: dict, line: list, expected="expected") -> None:
    output = rabbet.outputs(*line)[case["output"]]
    np.testing.assert_allclose(output, np.load(folder / case[expected]), rtol=0, atol=case["atol"])


def skip_slow(backend: str) -> None:
    if UNDER_ASAN and backend != BACKENDS[0]:
        pytest.skip("the passes are the same for each backend, and the release build runs this one")


@each_case
def test_a_side_branch_gives_what_peft_gives_or_is_refused(rabbet, backend, case):
    folder = shared_folder("lora/peft")
    skip_slow(backend)
    line = [*arguments(folder, case), "--backend", backend]
    if case.get("refuse"):
        assert REFUSALS[case["name"].split("@")[0]] in rabbet.error("run", *line)
    else:
        check(rabbet, folder, case, line)


@each_case
def test_a_merge_gives_the_same_or_is_refused(rabbet, case):
    folder = shared_folder("lora/peft")
    line = [*arguments(folder, case), "--merge-lora"]
    if case.get("refuse") or case["name"].endswith(("int8", "q4")):
        assert REFUSALS.get(case["name"].split("@")[0], "quantised") in rabbet.error("run", *line)
    else:
        check(rabbet, folder, case, line)


def minilm() -> Path:
    path = ROOT / "build/models/Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
    if not path.exists():
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        draft = BUILD / "minilm.part"
        try:
            with urllib.request.urlopen(f"{hub}/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx") as source:
                draft.write_bytes(source.read())
        except OSError as error:
            pytest.skip(f"the model hub cannot be reached: {error}")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft, path)
    return path


def test_minilm_takes_either_adapter_with_one_compile(rabbet, backend):
    folder = shared_folder("lora/peft/minilm")
    skip_slow(backend)
    for case in json.loads((folder / "cases.json").read_text()):
        check(rabbet, folder, case, [*arguments(folder, case, minilm()), "--backend", backend])
    assert len(list(rabbet.cache.glob("entries/*"))) == 1

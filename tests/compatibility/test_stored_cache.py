"""A cache folder that version 1 of the formats left: one entry and one tuned choice, for a model that doubles."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "version_1"
LINE = (STORED / "doubling.onnx", "--input", "[1, 2]")


@pytest.fixture
def cache(rabbet):
    shutil.copytree(STORED / "cache", rabbet.cache)
    for path in [rabbet.cache, *rabbet.cache.rglob("*")]:
        path.chmod(0o700)
    return rabbet.cache


def test_the_entry_is_listed_verified_and_purged(rabbet, cache):
    (entry,) = rabbet.json("cache", "verify")["entries"]
    assert (Path(entry["source"]).name, entry["backend"], entry["damage"]) == ("doubling.onnx", "onnxruntime", None)
    report = rabbet.json("cache", "purge")
    assert (report["removed_count"], report["tuned_count"], list((cache / "entries").iterdir())) == (1, 1, [])


def test_the_model_runs_whether_or_not_the_entry_fits_this_machine(rabbet, cache):
    assert rabbet.outputs(*LINE, "--backend", "onnxruntime")["y"].tolist() == [2, 4]
    assert rabbet.json("cache", "verify")["damaged_count"] == 0


def test_the_tuned_choice_is_used_on_its_own_machine(rabbet, cache):
    rabbet("tune", *LINE, "--backend", "onnxruntime", "--budget", "0.01", "--cache-dir", "here")
    (fresh,) = Path("here/tuned").iterdir()
    (stored,) = (cache / "tuned").iterdir()
    here, record = json.loads(fresh.read_text()), json.loads(stored.read_text())
    assert "the machine has changed" in rabbet("run", *LINE).err
    # Only the values that describe a machine are replaced, under the keys of version 1.
    for old, new in [(record["machine"], here["machine"]), (record["runtimes"][0], here["runtimes"][0])]:
        old.update({key: new[key] for key in old})
    stored.write_text(json.dumps(record))
    report = rabbet.json("run", *LINE)
    assert (report["tuned"], report["optimized"], report["threads"]) == (True, False, 1)

"""rabbet cache, and what each vendor makes of a cache that is damaged, full or read-only."""

import json
import random
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import BACKENDS, DISAGREE, FULL, USAGE, assert_same
from cli.models import X_INPUT, Y
from onnx import helper, numpy_helper

VENDORS = BACKENDS if FULL else BACKENDS[:1]
QUICKLY = ("--sandbox", "off")


def fill(rabbet, *batches, flags=()):
    for batch in batches:
        rabbet("compile", models.linear(), "--shape", f"x={batch}x3", *QUICKLY, *flags)


def test_list_prune_and_purge_say_what_there_is_and_what_went(rabbet):
    fill(rabbet, 1, 2, 3)
    report = rabbet.json("cache", "list")
    newest = report["entries"][0]
    assert report["total_bytes"] == sum(path.stat().st_size for path in rabbet.cache.glob("entries/*/*"))
    assert (newest["source"], newest["backend"]) == (str(Path("model.onnx").absolute()), "onnxruntime")
    heading, row, *_ = rabbet("cache", "list").rows
    assert {"SOURCE", "BACKEND", "SIZE", "LAST USE"} <= set(heading)
    assert {newest["source"], "onnxruntime"} <= set(row) and len(row) == len(heading)
    report = rabbet.json("cache", "prune", "--max-size", newest["bytes"])
    assert (report["entries"], report["removed_count"]) == ([newest], 2)
    assert "removed 1 entry" in rabbet("cache", "purge").out
    fill(rabbet, 1)
    assert rabbet.json("cache", "prune", "--max-size", 0)["total_bytes"] == 0


def test_a_miss_shows_its_reason(rabbet):
    assert rabbet.json("compile", models.linear(), *QUICKLY)["miss_reason"] is None
    assert "cache miss: options differ" in rabbet("compile", "model.onnx", "--no-optimize", *QUICKLY).out


def test_tuned_choices_outlast_eviction_prune_and_purge(rabbet):
    line = (models.linear(), *X_INPUT)
    rabbet("tune", *line, "--backend", "onnxruntime", "--threads", 1, "--budget", 0.2, "--cache-max-size", 1)
    fill(rabbet, 1, flags=("--cache-max-size", 1))
    assert len(rabbet.json("cache", "list")["entries"]) == 1
    assert rabbet.json("cache", "prune", "--max-size", 0)["tuned_count"] == 1
    assert "kept 1 choice of 'rabbet tune'" in rabbet("cache", "purge").out
    assert rabbet.json("run", *line, *QUICKLY)["tuned"] is True


def test_nothing_that_rabbet_did_not_create_is_touched(rabbet):
    fill(rabbet, 1)
    names = ["mine", "entries/mine", "entries/cafe/a", f"entries/{'a' * 64}", "staging/a.tmp", f"locks/{'b' * 64}"]
    names += ["locks/mine", "notes/meeting-2024.json", "staging/work/a", "../outside/manifest.json"]
    for name in names:
        (rabbet.cache / name).parent.mkdir(0o755, exist_ok=True)
        (rabbet.cache / name).write_text('{"version": 1}')
    links = [rabbet.cache / part / ("c" * 64) for part in ("entries", "staging", "locks")]
    for link in [*links, next(rabbet.cache.glob("entries/*/manifest.json")).with_name("link")]:
        link.symlink_to(Path("outside").absolute())
    assert len(rabbet.json("cache", "verify")["entries"]) == 1
    assert rabbet.json("cache", "purge")["removed_count"] == 1
    assert all((rabbet.cache / name).exists() for name in names) and all(link.is_symlink() for link in links)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cache", "ACTION is missing"),
        ("cache clear", "'clear' is not list"),
        ("cache purge --max-size 1G", "only prune"),
        ("cache prune --max-size -1", "such as 512M"),
        ("cache prune --max-size G", "such as 512M"),
        ("run m --cache-max-size 1GG", "such as 512M"),
    ],
)
def test_wrong_usage_says_why(rabbet, line, message):
    assert message in rabbet.error(*line.split(), code=USAGE)


def run_checked(rabbet, *line) -> dict:
    report = rabbet.json("run", *line, *X_INPUT, "--output-dir", "out")
    assert_same(np.load("out/y.npy"), Y)
    return report


@pytest.mark.parametrize("backend", VENDORS)
def test_a_flipped_bit_or_a_cut_in_each_file_is_found_and_recompiled(rabbet, backend):
    chance = random.Random(0)
    line = (models.linear_with_external_data(), "--backend", backend, *(() if FULL else QUICKLY))
    run_checked(rabbet, *line)
    files = [path for path in sorted(rabbet.cache.glob("entries/*/*")) if path.stat().st_size]
    assert len(files) >= 2
    for path in files * (20 if FULL else 1):
        for cuts in (False, True):
            content = bytearray(path.read_bytes())
            # Past the manifest's version, which would make it another release's.
            offset = chance.randrange(13 if path.name == "manifest.json" else 0, len(content))
            content[offset] ^= 1 << chance.randrange(8)
            path.write_bytes(content[:offset] if cuts else content)
            assert rabbet.json("cache", "verify", codes=[DISAGREE])["entries"][0]["damage"]
            assert run_checked(rabbet, *line)["miss_reason"] == "entry damaged"
    assert rabbet.json("cache", "verify")["damaged_count"] == 0


def on_own_disk(rabbet, options: str, script: str) -> subprocess.CompletedProcess:
    """Runs a script that has a small tmpfs as the cache, in a namespace of its own. Root obeys a mount's limits too."""
    rabbet.cache.mkdir(exist_ok=True)
    start = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec"]
    mount = f"mount -t tmpfs -o mode=700,{options} none cache"
    if not shutil.which("unshare") or subprocess.run([*start, mount], check=False).returncode:
        pytest.skip("a test cannot mount a file system of its own here")
    variables = rabbet.environment | {"rabbet": str(rabbet.program)}
    result = subprocess.run([*start, f"{mount}; {script}"], env=variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


RUN = f'"$rabbet" run model.onnx {shlex.join(X_INPUT)} --output-dir out --json'
# They run out at a folder, the lock, a note, the artefact and the manifest.
DISKS = [*(f"nr_inodes={count}" for count in range(1, 9)), "size=4k", "size=8k"] if FULL else ["nr_inodes=8", "size=4k"]


@pytest.mark.parametrize("options", [*DISKS, "ro"])
@pytest.mark.parametrize("backend", VENDORS)
def test_a_full_or_read_only_disk_costs_one_warning(rabbet, backend, options):
    models.linear()
    result = on_own_disk(rabbet, options, f"{RUN} --backend {backend}; find cache -path 'cache/staging/*' >left")
    assert json.loads(result.stdout)["cache"] == "off" and Path("left").read_text() == ""
    assert result.stderr.count("warning") == 1 and "will not be cached" in result.stderr
    assert_same(np.load("out/y.npy"), Y)


@pytest.mark.parametrize("backend", VENDORS)
def test_a_disk_that_fills_during_the_compile_costs_one_warning(rabbet, backend):
    weights = np.tile(models.WEIGHTS, (1, 1 << 18))
    ports = [models.port("x", "f4", [2, 3])], [models.port("y", "f4", [2, weights.shape[1]])]
    models.save([helper.make_node("MatMul", ["x", "w"], ["y"])], *ports, [numpy_helper.from_array(weights, "w")])
    result = on_own_disk(rabbet, "size=8m", f"{RUN} --backend {backend}")
    assert json.loads(result.stdout)["cache"] == "off" and result.stderr.count("warning") == 1
    assert_same(np.load("out/y.npy"), models.X @ weights)


def test_purge_needs_no_room(rabbet):
    models.linear()
    # The notes are moved away, or removing them would make room first.
    crowd = "rmdir cache/staging; for i in $(seq 32); do touch cache/$i || break; done"
    script = f'{RUN} >/dev/null; mv cache/notes cache/aside; {crowd}; "$rabbet" cache purge --json'
    report = json.loads(on_own_disk(rabbet, "nr_inodes=32", script).stdout)
    assert (report["removed_count"], report["entries"]) == (1, [])


def test_a_copy_on_a_read_only_disk_gives_hits_whatever_its_modes(rabbet):
    rabbet("compile", models.linear(), "--cache-dir", "filled")
    script = f"cp -r filled/* cache; chmod -R a+w cache; mount -o remount,ro cache; {RUN}"
    result = on_own_disk(rabbet, "size=1m", script)
    assert (json.loads(result.stdout)["cache"], result.stderr) == ("hit", "")
    assert_same(np.load("out/y.npy"), Y)


def test_purge_empties_an_overlay_whose_layers_are_on_two_disks(rabbet):
    fill(rabbet, 1, flags=("--cache-dir", "image"))
    layers = "userxattr,xino=off,lowerdir=image,upperdir=cache/upper,workdir=cache/work"
    mount = f"mkdir -m 700 merged cache/upper cache/work; mount -t overlay -o {layers} none merged || exit 0"
    purge = '"$rabbet" cache purge --cache-dir merged --json; find merged -mindepth 2 >left'
    result = on_own_disk(rabbet, "size=1m", f"{mount}; {RUN} --sandbox off --cache-dir merged >/dev/null; {purge}")
    if not result.stdout:
        pytest.skip("a test cannot mount an overlay here")
    assert (json.loads(result.stdout)["entries"], Path("left").read_text()) == ([], "")

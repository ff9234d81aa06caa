"""Limits on the process: its address space, and the quotas of a container."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cli import models
from cli.driver import BUILD, output_of
from helpers import run_python


@pytest.mark.parametrize("package", ["onnxruntime", "rabbet"])
def test_a_small_model_runs_cold_and_warm_in_little_address_space(package, monkeypatch):
    source = """
        import importlib, resource, sys, numpy as np
        limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (90 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        ort = importlib.import_module(sys.argv[1])
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        print(ort.InferenceSession("model.onnx", options).run(None, {"x": np.load("x.npy")})[0].tolist())
    """
    monkeypatch.setenv("RABBET_CACHE_DIR", "cache")
    models.linear()
    models.write("x.npy", models.X)
    assert [json.loads(run_python(source, package)) for _ in range(2)] == [models.Y.tolist()] * 2


def container(cpu_max: str, memory_max: str = "max") -> list[str]:
    """What goes before a command to run it in a mount namespace, where recorded files stand in for its cgroup."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a mount namespace")
    group = Path("group").resolve()
    group.mkdir(exist_ok=True)
    (group / "cpu.max").write_text(cpu_max)
    (group / "memory.max").write_text(memory_max)
    Path("cgroup").write_text("0::/\n")
    Path("mountinfo").write_text(f"35 25 0:30 / {group} rw - cgroup2 cgroup2 rw\n")
    script = 'for name in cgroup mountinfo; do mount -n --bind $name /proc/$$/$name || exit; done; exec "$@"'
    return ["unshare", "-rm", "sh", "-c", script, "sh"]


def threads_under(cpu_max: str, options: str = "") -> int:
    source = f"""if True:
        import rabbet
        model = rabbet.Model("model.onnx", {options})
        model.run({{"x": [[1, 0, 0]]}})
        print(model.info.threads)
    """
    return int(output_of(*container(cpu_max), sys.executable, "-c", source))


@pytest.fixture
def cores(monkeypatch) -> int:
    monkeypatch.setenv("RABBET_CACHE_DIR", os.path.abspath("cache"))
    models.linear()
    count = threads_under("max 100000")
    if count < 2:
        pytest.skip("a quota cannot lower one core")
    return count


def test_a_cpu_quota_lowers_the_default_threads(cores):
    assert [threads_under(quota) for quota in ("50000 100000", "110000 100000", "999999999 1000")] == [1, 2, cores]


def test_an_open_may_ask_for_every_core_under_a_quota(cores):
    assert threads_under("100000 100000", f"threads={cores}") == cores
    source = f"import rabbet; print(rabbet.verify('model.onnx', threads={cores}).passed)"
    assert output_of(*container("100000 100000"), sys.executable, "-c", source) == "True\n"


def test_a_tuned_choice_holds_under_a_new_quota_but_not_without_its_own(cores):
    def command(cpu_max: str, *arguments: str) -> dict:
        line = "model.onnx", "--input", "[[1, 0, 0]]", "--json"
        return json.loads(output_of(*container(cpu_max), BUILD / "bin/rabbet", *arguments, *line))

    tune = "tune", "--backend", "onnxruntime", "--budget", "0.01"
    command("max 100000", *tune)
    (stored,) = Path("cache/tuned").iterdir()
    assert json.loads(stored.read_text())["machine"]["cores"] == cores
    report = command("100000 100000", "run")
    assert (report["tuned"], report["threads"]) == (True, 1)
    command("100000 100000", *tune)
    assert [command(quota, "run")["tuned"] for quota in ("100000 100000", "max 100000")] == [True, False]


def test_the_worker_gets_three_quarters_of_a_memory_limit():
    double = "--backend-library", BUILD / "tests/libbackend_double.so", "--backend", "double"
    hungry = models.linear(), *double, "--option", "fault=memory", "--option", "stage=compile"
    command = [*container("max", str(128 << 20)), BUILD / "bin/rabbet", "compile", *hungry]
    assert "its limit is 96 MiB" in subprocess.run(command, capture_output=True, text=True).stderr

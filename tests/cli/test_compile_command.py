"""rabbet compile, and the flags that say how any command opens a model."""

from pathlib import Path

from cli import models
from cli.driver import COMMON_KEYS, assert_same
from cli.models import X_INPUT, Y


def test_compile_fills_the_cache_for_a_later_run(rabbet, backend):
    line = (models.linear(), "--backend", backend)
    report = rabbet.json("compile", *line)
    assert report.keys() >= COMMON_KEYS and (report["backend"], report["cache"]) == (backend, "miss")
    assert "cache hit" in rabbet("compile", *line).out
    assert rabbet.json("run", *line, *X_INPUT)["cache"] == "hit"


def test_the_cache_is_the_flags_folder_else_the_variables_else_the_users(rabbet, tmp_path):
    rabbet("compile", models.linear(), "--cache-dir", "named")
    assert any(Path("named").iterdir()) and not rabbet.cache.exists()
    rabbet("compile", models.linear(), env={"XDG_CACHE_HOME": str(tmp_path / "user")})
    assert any(rabbet.cache.iterdir()) and not Path("user").exists()
    rabbet("compile", models.linear(), env={"XDG_CACHE_HOME": str(tmp_path / "user"), "RABBET_CACHE_DIR": ""})
    assert any(Path("user/rabbet").iterdir())


def test_without_the_cache_nothing_is_left_behind(rabbet, backend):
    assert rabbet.json("run", models.linear(), *X_INPUT, "--backend", backend, "--no-cache")["cache"] == "off"
    assert list(Path().iterdir()) == [Path("model.onnx")]


def test_a_cache_that_cannot_be_written_stops_compile_but_not_run(rabbet):
    line = (models.linear(), "--cache-dir", models.write("taken", ""))
    assert "taken" in rabbet.error("compile", *line)
    result = rabbet("run", *line, *X_INPUT, "--json")
    assert result.json["cache"] == "off" and "taken" in result.err


def test_a_missing_worker_is_named_and_not_needed_with_the_sandbox_off(rabbet):
    no_worker = {"RABBET_WORKER": "no-such-worker"}
    assert "no-such-worker" in rabbet.error("compile", models.linear(), env=no_worker)
    assert rabbet.json("compile", models.linear(), "--sandbox", "off", env=no_worker)["isolation"] == "none"


def test_the_workers_time_limit_is_in_seconds(rabbet):
    worker = models.write("worker", "#!/bin/sh\nexec /bin/sleep 100\n").resolve()
    worker.chmod(0o755)
    message = rabbet.error("compile", models.linear(), "--compile-timeout", 0.2, env={"RABBET_WORKER": str(worker)})
    assert "0.2 s" in message


def test_the_optimiser_can_be_turned_off(rabbet):
    assert rabbet.json("compile", models.linear())["optimized"] is True
    assert rabbet.json("compile", models.linear(), "--no-optimize")["optimized"] is False


def test_an_option_reaches_the_vendor(rabbet):
    line = (models.linear(), "--backend", "openvino", "--option")
    assert_same(rabbet.outputs(*line, "PERFORMANCE_HINT=LATENCY", *X_INPUT)["y"], Y)
    assert "NO_SUCH_KEY" in rabbet.error("compile", *line, "NO_SUCH_KEY=1")


def test_verbose_logs_each_stage_beside_the_json(rabbet):
    result = rabbet("compile", models.linear(), "--verbose", "--prewarm", "--json")
    assert {"compile", "load", "prewarm"} <= {line.split()[1] for line in result.err.splitlines()}
    assert result.json["cache"] == "miss"

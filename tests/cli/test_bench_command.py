"""rabbet bench."""

from cli import models
from cli.driver import COMMON_KEYS, USAGE


def test_the_report_has_ordered_percentiles_and_peak_memory(rabbet, backend):
    report = rabbet.json("bench", models.linear(), "--backend", backend, "--runs", 25, "--warmup", 0)
    times = report["run_ms"]
    assert report.keys() >= COMMON_KEYS and (report["backend"], report["runs"]) == (backend, 25)
    assert 0 < times["min"] <= times["p50"] <= times["p90"] <= times["p99"]
    assert report["first_run_ms"] > 0 and 1 < report["peak_rss_mb"] < 10_000


def test_missing_inputs_are_filled_unasked_and_told_of(rabbet):
    result = rabbet("bench", models.linear(), "--runs", 3, "--shape", "x=8x3")
    assert "random values for 'x' float32 [8, 3]" in result.err
    assert [row[0] for row in result.rows[-3:]] == ["first run", "3 runs", "peak memory"]
    assert rabbet("bench", models.linear(), "--runs", 3, *models.X_INPUT).err == ""


def test_the_first_limit_that_is_reached_ends_the_timing(rabbet):
    assert rabbet.json("bench", models.linear(), "--runs", 4, "--seconds", 1000)["runs"] == 4
    assert rabbet.json("bench", models.linear(), "--runs", 1000, "--seconds", 1e-9)["runs"] == 1


def test_too_many_runs_are_refused(rabbet):
    assert "over the limit" in rabbet.error("bench", models.linear(), "--runs", 10**15, code=USAGE)

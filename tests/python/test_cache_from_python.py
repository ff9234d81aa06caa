"""Managing the cache, and what an open says of it."""

import logging
import pickle
from pathlib import Path

import pytest
from cli import models
from onnx import helper

import rabbet
from rabbet import errors


def test_the_cache_is_listed_verified_pruned_and_purged():
    context = rabbet.Context(cache_dir="cache")
    assert context.cache_list().entries == ()
    rabbet.Model(models.linear(), context=context).close()
    held = rabbet.Model(models.copy("f4", [2]), context=context)
    assert held.info.miss_reason == "model changed"
    report = context.cache_list()
    new, old = report.entries
    assert (new.in_use, old.in_use, old.damage, old.backend) == (True, False, None, "onnxruntime")
    assert (Path(report.dir), Path(old.source)) == (Path.cwd() / "cache", Path.cwd() / "model.onnx")
    assert report.total_bytes == new.bytes + old.bytes

    artefact = Path("cache/entries", old.key, "model.onnx")
    artefact.chmod(0o600)
    artefact.write_bytes(artefact.read_bytes()[::-1])
    assert (context.cache_list().damaged_count, context.cache_verify().damaged_count) == (0, 1)

    assert context.cache_prune().removed_count == 0
    with pytest.raises(errors.InvalidArgumentError, match="cannot be -1"):
        context.cache_prune(-1)
    pruned = context.cache_prune(0)
    assert (pruned.removed_bytes, [entry.key for entry in pruned.entries]) == (old.bytes, [new.key])
    held.close()
    assert context.cache_purge().entries == ()


def test_a_context_keeps_its_cache_options_when_pickled():
    context = rabbet.Context(cache_max_bytes=2**33, prewarm_cache=True, max_compiles=1)
    assert pickle.loads(pickle.dumps(context)).cache_list().max_bytes == 2**33
    with pytest.raises(errors.InvalidArgumentError, match="max_compiles cannot be -1"):
        rabbet.Context(max_compiles=-1)
    with pytest.raises(errors.CacheUnavailableError):
        rabbet.Context(no_cache=True).cache_list()


def test_debug_logs_have_each_stage_of_an_open_and_a_refusal_is_retried_on_request(caplog):
    caplog.set_level(logging.DEBUG, "rabbet")
    context = rabbet.Context(cache_dir="cache")
    ports = [models.port("x", "f4", [2])], [models.port("y", "f4", [2])]
    path = models.save([helper.make_node("Absent", ["x"], ["y"])], *ports)

    def stages(**options):
        caplog.clear()
        with pytest.raises(rabbet.Error) as raised:
            rabbet.Model(path, context=context, **options)
        assert caplog.messages[-1].startswith("done ")
        assert caplog.messages[-1].endswith(raised.value.status)
        return {message.split()[0] for message in caplog.messages}

    assert "read" in stages()
    assert "rewrite" not in stages()
    assert "rewrite" in stages(retry_compile=True)

"""Releasing in any order, threads, processes and Ctrl-C."""

import gc
import itertools
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import assert_same, only_in_full
from cli.models import X, Y
from helpers import FOREVER, accumulator, adapter_for_layer, counter, layer, run_python

import rabbet
from rabbet import errors


def test_objects_close_in_any_order():
    path, (folder, adds) = layer(), adapter_for_layer("adapter")
    for order in itertools.permutations(range(4)):
        context, adapter = rabbet.Context(threads=1), rabbet.Adapter(folder)
        model = rabbet.Model(path, context=context, lora=adapter)
        session = model.session()
        for closing in ([context, adapter, model, session][index] for index in order):
            result = session.run({"x": X})["y"]
            closing.close()
            closing.close()
            np.testing.assert_allclose(result, Y + adds, atol=1e-4)
            if closing is session:
                break
        model.close()
        for closed in (model, session):
            with pytest.raises(errors.InvalidArgumentError, match="is closed"):
                closed.run({"x": X})


def test_the_last_reference_releases_a_model_and_a_run_keeps_no_input():
    def holds_an_entry():
        return any(str(Path("cache").resolve()) in str(link.resolve()) for link in Path("/proc/self/fd").iterdir())

    gc.disable()
    try:
        model = rabbet.Model(models.linear(), context=rabbet.Context(cache_dir="cache"))
        references = sys.getrefcount(X)
        result = model.run({"x": X})["y"]
        assert sys.getrefcount(X) == references
        del model
        assert holds_an_entry()
        del result
        assert not holds_an_entry()
    finally:
        gc.enable()


def test_threads_that_share_a_session_take_turns():
    session = rabbet.Model(accumulator()).session(state=True)
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda _: session.run({"x": [1, 0]})["y"][0], range(400)))
    assert sorted(sums) == list(range(1, 401))


def test_a_model_closed_under_running_threads_gives_results_or_raises():
    model = rabbet.Model(models.linear())

    def run_until_closed(factor):
        for count in itertools.count():
            if count == 200 and factor == 0:
                model.close()
            assert_same(model.run({"x": X * factor})["y"], Y * factor)

    with ThreadPoolExecutor(4) as pool:
        outcomes = [pool.submit(run_until_closed, factor) for factor in range(4)]
    assert [str(outcome.exception()) for outcome in outcomes] == ["the model is closed"] * 4


def test_another_thread_runs_python_during_a_run_and_cancels_it():
    session = rabbet.Model(counter()).session()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(session.run, FOREVER)
        while not wait([running], 0.05).done:
            session.cancel()
    assert isinstance(running.exception(), errors.CancelledError)
    assert session.run({"n": 3})["count"] == 3


def test_ctrl_c_cancels_a_run_also_after_a_fork_but_not_under_the_programs_own_handler():
    source = """
        import os, signal, threading, rabbet
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupted(model, n):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                return model.run({"n": n})["count"] == n
            except KeyboardInterrupt as error:
                return f"interrupted,{error.__context__}"
        model = rabbet.Model("model.onnx", threads=1)
        print(interrupted(model, 2**62), model.run({"n": 3})["count"], flush=True)
        if os.fork() == 0:
            print(interrupted(rabbet.Model("model.onnx"), 2**62), flush=True)
            os._exit(0)
        os.wait()
        heard = []
        signal.signal(signal.SIGINT, lambda *_: heard.append(True))
        print(interrupted(model, 300_000), heard)
    """
    counter()
    assert run_python(source).split() == ["interrupted,None", "3", "interrupted,None", "True", "[True]"]


def test_a_forked_child_runs_its_parents_model_and_drops_its_parents_results():
    source = """
        import os, signal, rabbet
        context, feed = rabbet.Context(threads=2, cache_dir="cache"), {"x": [[1, 0, 0]]}
        model = rabbet.Model("model.onnx", threads=1)
        outputs = rabbet.Model("model.onnx", context=context).run(feed)
        if os.fork() == 0:
            signal.alarm(60)
            assert (model.run(feed)["y"] == outputs.pop("y")).all()
            raise SystemExit
        print(os.wait()[1], context.cache_purge().removed_count)
    """
    models.linear()
    assert run_python(source) == "0 0\n"


def test_ctrl_c_cancels_an_open_and_ends_its_worker(monkeypatch):
    worker = models.write("worker", "#!/bin/sh\necho $$ > $0.part\n/bin/mv $0.part $0.pid\nexec /bin/sleep 600\n")
    worker.chmod(0o755)
    monkeypatch.setenv("RABBET_WORKER", str(worker.resolve()))
    source = """
        import os, signal, threading, time, rabbet
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt():
            while not os.path.exists("worker.pid"):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt, daemon=True).start()
        try:
            rabbet.Model("model.onnx", context=rabbet.Context(cache_dir="cache"))
        except KeyboardInterrupt:
            print("worker lives:", os.path.exists("/proc/" + open("worker.pid").read().strip()))
    """
    models.linear()
    start = time.monotonic()
    assert run_python(source) == "worker lives: False\n"
    assert time.monotonic() - start < 200


def test_python_exits_cleanly_while_a_daemon_thread_runs(backend):
    source = """
        import sys, threading, rabbet
        model = rabbet.Model("model.onnx", backend=sys.argv[1])
        result = model.run({"x": [[1, 2, 3]]})
        started = threading.Event()
        def run_forever():
            while model.run({"x": [[1, 2, 3]]}):
                started.set()
        threading.Thread(target=run_forever, daemon=True).start()
        started.wait()
    """
    models.linear()
    run_python(source, backend)


def test_processes_that_unpickle_one_model_compile_it_once():
    Path("pickled").write_bytes(pickle.dumps(rabbet.Model(models.linear(), context=rabbet.Context(cache_dir="cache"))))
    shutil.rmtree("cache")
    command = [sys.executable, "-c", "import pickle; print(pickle.load(open('pickled', 'rb')).info.cache)"]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert sorted(worker.communicate()[0].strip() for worker in workers) == ["hit", "hit", "miss"]


@only_in_full
@pytest.mark.parametrize("imports", ["torch, onnxruntime, rabbet", "rabbet, onnxruntime, torch"])
def test_it_works_beside_torch_and_onnxruntime(imports):
    source = f"""
        import {imports}
        x, y = torch.ones(2, 3), torch.empty(2, 4)
        rabbet.Model("model.onnx").session().run({{"x": x}}, into={{"y": y}})
        assert y.tolist() == onnxruntime.InferenceSession("model.onnx").run(None, {{"x": x.numpy()}})[0].tolist()
        assert torch.equal(torch.from_dlpack(rabbet.Model("model.onnx").run({{"x": x}})["y"]), y)
        ones, state = torch.ones(1, 1, 2, 4), torch.zeros(1, 2, 4, 4)
        rabbet.gdn(ones, ones, ones, torch.zeros(1, 1, 2), torch.ones(1, 1, 2), state, threads=2)
        assert torch.equal(state, torch.ones(1, 2, 4, 4))
    """
    models.linear()
    run_python(source)

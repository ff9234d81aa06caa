"""A forked child works, or gets an error at once. Each test forks in a new interpreter."""

import pytest
from cli import models
from cli.test_gpu import GPUS, SWIFTSHADER, require
from helpers import counter, run_python
from tflite_models import variable_graph, with_variable
from tflite_writer import serialise

# `in_child` prints the result of each call, or its error. A call that hangs prints nothing.
PRELUDE = """
        import os, signal, sys, threading, time, numpy as np, rabbet
        def in_child(*calls):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                for call in calls:
                    try:
                        print(call(), flush=True)
                    except rabbet.Error as error:
                        print(error, flush=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
"""


def lines_of(source: str, *arguments) -> list[str]:
    return run_python(PRELUDE + source, *arguments).splitlines()


def test_a_tflite_model_with_variables_runs():
    start = variable_graph(None).constant("one", [1]).node("ASSIGN_VARIABLE", "handle one", "")
    graphs = with_variable("add", "ADD", "Add"), with_variable("multiply", "MUL", "Mul"), start
    models.write("model.tflite", serialise(*graphs))
    source = """
        model = rabbet.Model("model.tflite", entry="add", context=rabbet.Context(threads=2))
        def run():
            return model.run({"x": [2]})["y"][0]
        in_child(run, run)
        run()
        in_child(run, run)
    """
    assert lines_of(source) == ["3.0"] * 4


def test_what_another_thread_had_locked_is_usable_or_says_why_not():
    source = """
        busy, idle, options = rabbet.Graph(), rabbet.Graph(), rabbet.RunOptions()
        session, holding = rabbet.InferenceSession("model.onnx"), threading.Event()
        def hold():
            with busy._in_use(), options._lock:
                holding.set()
                time.sleep(600)
        threading.Thread(target=hold, daemon=True).start()
        holding.wait()
        in_child(
            lambda: busy.input("x", "float32", [2]),
            lambda: idle.input("x", "float32", [2]).shape,
            lambda: session.run(None, {"x": [[1, 0, 0]]}, options)[0].shape,
        )
    """
    models.linear()
    assert lines_of(source) == ["the graph was in use by another thread when this process was forked", "(2,)", "(1, 4)"]


def test_a_session_in_the_middle_of_a_run_says_so_and_its_model_runs():
    source = """
        model = rabbet.Model("model.onnx", context=rabbet.Context(threads=2))
        session = model.session()
        threading.Thread(target=session.run, args=[{"n": 2**62}], daemon=True).start()
        while session._lock.acquire(blocking=False):
            session._lock.release()
            time.sleep(0.01)
        in_child(lambda: session.run({"n": 3}), lambda: model.run({"n": 3})["count"])
        os._exit(0)
    """
    counter()
    assert lines_of(source) == ["the session was in use by another thread when this process was forked", "3"]


def test_a_child_opens_models_while_another_thread_of_the_parent_does(backend):
    source = """
        def open_and_run():
            return rabbet.Model("model.onnx", backend=sys.argv[1]).run({"x": [[1, 0, 0]]})["y"].shape
        def keep_opening():
            while True:
                rabbet.Model("model.onnx", backend=sys.argv[1])
        threading.Thread(target=keep_opening, daemon=True).start()
        for _ in range(8):
            time.sleep(0.01)
            in_child(open_and_run)
        os._exit(0)
    """
    models.linear()
    assert lines_of(source, backend) == ["(1, 4)"] * 8


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.backend)
def test_a_gpu_that_the_parent_uses_is_refused_and_the_cpu_is_not(gpu, monkeypatch):
    require(SWIFTSHADER)
    require(gpu.library)
    monkeypatch.delenv("VK_DRIVER_FILES", raising=False)
    monkeypatch.setenv("VK_ICD_FILENAMES", str(SWIFTSHADER))
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    source = """
        path, backend = sys.argv[1:]
        context, feed = rabbet.Context(), {"x": np.load("x.npy")}
        model = rabbet.Model(path, backend=backend, device="gpu", context=context)
        session = model.session()
        expected = session.run(feed)["y"]
        in_child(
            lambda: session.run(feed),
            lambda: model.run(feed),
            lambda: rabbet.Model(path, backend=backend, device="gpu", context=context),
            lambda: rabbet.Model(path, backend=backend, device="gpu"),
            lambda: np.array_equal(rabbet.Model(path, backend=backend).run(feed)["y"], expected),
        )
        print(np.array_equal(session.run(feed)["y"], expected))
    """
    lines = lines_of(source, gpu.whole().arguments[0], gpu.backend)
    assert ["the GPU was in use when this process was forked" in line for line in lines[:4]] == [True] * 4, lines
    assert lines[4:] == ["True", "True"]

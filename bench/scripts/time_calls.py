"""Prints, for each way to run the one-node model, the microseconds a call in each of many short turns."""

import json
import sys
import timeit
from collections.abc import Callable

import numpy as np
import onnxruntime

import rabbet

CALLS_A_TURN = 100
TURNS = 400

path = sys.argv[1]
feed = {"x": np.array([-1, 2, -3, 4], np.float32)}
names = ["y"]
one_thread = onnxruntime.SessionOptions()
one_thread.intra_op_num_threads = 1
vendor, lone_vendor = onnxruntime.InferenceSession(path), onnxruntime.InferenceSession(path, one_thread)
drop_in, model = rabbet.InferenceSession(path), rabbet.Model(path)
session = model.session()
calls: dict[str, Callable[[], object]] = {
    "vendor": lambda: vendor.run(None, feed)[0],
    "vendor, named output": lambda: vendor.run(names, feed)[0],
    "vendor, one thread": lambda: lone_vendor.run(None, feed)[0],
    "vendor, both": lambda: lone_vendor.run(names, feed)[0],
    "InferenceSession.run": lambda: drop_in.run(None, feed)[0],
    "Model.run": lambda: model.run(feed)["y"],
    "Session.run": lambda: session.run(feed)["y"],
}
for function in calls.values():
    assert np.asarray(function()).tolist() == [0, 2, 0, 4]
    timeit.timeit(function, number=1000)
times: dict[str, list[float]] = {name: [] for name in calls}
for turn in range(TURNS):
    for name in list(calls)[:: -1 if turn % 2 else 1]:
        times[name].append(timeit.timeit(calls[name], number=CALLS_A_TURN) / CALLS_A_TURN * 1e6)
print(json.dumps(times))

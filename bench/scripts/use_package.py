"""Uses a package that runs on ONNX Runtime, as its own manual does. It takes the name of a use and a folder with that
use's files, and prints JSON: the result, the times, and what each session ran on."""

import gc
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Job = Callable[[], Any]
SENTENCES = ["A rabbet is a groove cut along the edge of a board.", "It rained.", "The carpenter glued the joint."]


def magika(folder: Path) -> Job:
    from magika import Magika

    model = Magika()
    texts = Path(__file__).read_bytes(), json.dumps({"sentences": SENTENCES * 9}).encode()
    return lambda: [[str(found.output.label), found.score] for found in map(model.identify_bytes, texts)]


def rapidocr(folder: Path) -> Job:
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (900, 200), "white")
    ImageDraw.Draw(page).text((20, 20), "\n".join(SENTENCES), "black", font_size=32, spacing=20)
    engine: Any = RapidOCR()
    return lambda: [[found.txts, found.scores] for found in [engine(page)]]


def fastembed(folder: Path) -> Job:
    from fastembed import TextEmbedding

    model = TextEmbedding("snowflake/snowflake-arctic-embed-xs", specific_model_path=str(folder))
    return lambda: [vector.tolist() for vector in model.embed(SENTENCES)]


def onnx_asr(folder: Path) -> Job:
    from onnx_asr import load_model

    model = load_model("whisper", folder)
    return lambda: model.recognize(folder / "speech.wav")


def run_converted(model: Any, feed: dict[str, Any]) -> Job:
    import onnxruntime

    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda: [
        [labels.tolist(), [list(row.values()) for row in rows]] for labels, rows in [session.run(None, feed)]
    ]


def forest(folder: Path) -> Job:
    from skl2onnx import to_onnx
    from sklearn.datasets import load_iris
    from sklearn.ensemble import RandomForestClassifier

    x, y = load_iris(return_X_y=True)
    x = x.astype("f4")
    return run_converted(to_onnx(RandomForestClassifier(random_state=0).fit(x, y), x[:1]), {"X": x})


def text_pipeline(folder: Path) -> Job:
    import numpy as np
    from skl2onnx import to_onnx
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(SENTENCES, [1, 0, 1])
    texts = np.array(SENTENCES)[:, None]
    return run_converted(to_onnx(pipeline, texts, options={TfidfVectorizer: {"locale": "C"}}), {"X": texts})


def optimum_encoder(folder: Path) -> Job:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = ORTModelForFeatureExtraction.from_pretrained(folder, subfolder="onnx", file_name="model.onnx")
    tokenizer: Any = AutoTokenizer
    batch = tokenizer.from_pretrained(folder)(SENTENCES, padding=True, return_tensors="pt")
    return lambda: model(**batch).last_hidden_state[:, 0].tolist()


def optimum_decoder(folder: Path) -> Job:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    model = ORTModelForCausalLM.from_pretrained(folder, use_io_binding=True)
    tokenizer: Any = AutoTokenizer
    prompt = tokenizer.from_pretrained(folder)(SENTENCES[0], return_tensors="pt")
    return lambda: model.generate(**prompt, max_new_tokens=24, do_sample=False).tolist()


def main() -> None:
    start = time.perf_counter()
    job = globals()[sys.argv[1]](Path(sys.argv[2]))
    result = job()
    times = [time.perf_counter()]
    for _ in range(3):
        job()
        times.append(time.perf_counter())
    session_type = sys.modules["onnxruntime"].InferenceSession
    sessions = [found for found in gc.get_objects() if session_type in type(found).__mro__]
    report = {
        "result": result,
        "start_ms": (times[0] - start) * 1000,
        "run_ms": (times[-1] - times[0]) / (len(times) - 1) * 1000,
        "paths": sorted({getattr(session, "runs_on", "onnxruntime") for session in sessions}),
    }
    print("\n" + json.dumps(report))


main()

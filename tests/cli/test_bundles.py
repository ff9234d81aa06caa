"""The command on LiteRT-LM's bundles."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import NO_RUNTIMES, ROOT, only_in_plain_full, output_of, shared_folder
from litertlm_writer import SETTINGS, TFLITE, WEIGHTS, Section, bundle, deflated, message, sections_of, token

HELLO = ("--prompt=hello world", "--max-tokens=12")


def shared(name="tiny"):
    return shared_folder("litertlm") / f"{name}.litertlm"


def cases(name="tiny"):
    return json.loads(shared(name).with_suffix(".expected.json").read_text())["cases"]


def parts(rabbet, name="tiny"):
    return sections_of(shared(name).read_bytes(), rabbet.json("inspect", shared(name))["sections"])


def write(sections, **settings):
    Path("made.litertlm").write_bytes(bundle(*sections.values(), **settings))
    return "made.litertlm"


def with_settings(rabbet, *fields):
    sections = parts(rabbet)
    sections["llm_metadata"].content += message(*fields)
    return write(sections)


@pytest.mark.parametrize("name", ["tiny", "tiny-sp-int8"])
def test_a_bundle_gives_pytorchs_reply(rabbet, name):
    for case in cases(name):
        report = rabbet.json("generate", shared(name), "--prompt", case["user"], "--max-tokens=12", "--temperature=0")
        assert (report["prompt_tokens"], report["check"]) == (case["prompt_ids"], "agrees")
        # In int8, one token of the second reply leads by no more than the rounding, which differs between CPUs.
        if name == "tiny" or case["user"] == "hello world":
            assert (report["tokens"], report["text"]) == (case["greedy_ids"], case["text"])


def test_inspect_lists_a_bundle_without_a_runtime(rabbet):
    report = rabbet.json("inspect", shared("tiny-sp-int8"), env=NO_RUNTIMES)
    assert (report["format"], report["version"], report["properties"]["Authors"]) == ("litertlm", "1.7.0", "ODML")
    assert report["sections"][-1]["properties"] == {"model_type": "tf_lite_embedder"}
    assert report["metadata"]["sampler"] == {"type": "top_p", "k": 40, "p": 0.95, "temperature": 0.8}
    assert [entry["name"] for entry in report["entries"]] == ["prefill_8", "prefill_16", "decode"]
    assert report["inputs"][0] == {"name": "tokens", "dtype": "int32", "shape": [1, 1]}
    assert ["sentencepiece_tokenizer", "9695", "-"] in rabbet("inspect", shared("tiny-sp-int8")).rows


def test_run_takes_a_whole_prompt(rabbet):
    case = cases()[1]
    logits = rabbet.outputs(shared(), f"--input=tokens={case['prompt_ids']}")["logits"]
    np.testing.assert_allclose(logits[0, 0], np.load(shared().parent / case["logits"])[0], atol=1e-5)
    assert rabbet.json("verify", shared(), f"--input=tokens={case['prompt_ids']}")["passed"]


@pytest.mark.parametrize("name", ["tiny", "tiny-sp-int8"])
def test_the_start_token_comes_once_and_a_message_stays_text(rabbet, name):
    start, opening = cases(name)[0]["prompt_ids"][:2]
    plain = rabbet.json("tokenize", shared(name), "--prompt=hello")["tokens"]
    assert plain[0] == start != plain[1]
    assert rabbet.json("tokenize", shared(name), "--prompt=<s>hello")["tokens"] == plain
    ids = rabbet.json("generate", shared(name), "--max-tokens=1", "--prompt=<s><|im_start|>")["prompt_tokens"]
    assert (ids.count(start), ids.count(opening)) == (1, 2)
    echo = models.write("echo.jinja", "{{ messages[0].content }}")
    ids = rabbet.json("tokenize", shared(name), "--template", echo, "--prompt=<s>hello")
    assert ids["decoded"] == "<s>hello" and ids["tokens"].count(start) == 1


def test_affixes_are_text_and_no_template(rabbet):
    sections = parts(rabbet)
    odd = "{{ 1 }} it's \\n\r\n"
    affixes = message((1, message((1, odd), (2, "'"))), (2, message((1, "A:"))))
    sections["llm_metadata"].content = message((3, affixes))
    chat = models.write("chat.json", json.dumps([{"role": "user", "content": "hi"}]))
    assert rabbet.json("tokenize", write(sections), "--messages", chat)["text"] == f"{odd}hi'A:"


def test_the_bundles_stops_sampler_and_length_are_the_defaults(rabbet):
    greedy = cases()[0]["greedy_ids"]
    report = rabbet.json("generate", with_settings(rabbet, (2, token([greedy[4]]))), *HELLO)
    assert (report["tokens"], report["finish_reason"]) == (greedy[:4], "end_token")
    for stop in "ask were", greedy[4:6]:
        report = rabbet.json("generate", with_settings(rabbet, (2, token(stop))), *HELLO)
        assert (report["text"].rstrip(), report["finish_reason"]) == (" she time time time", "stop_string")
    suppressing = with_settings(rabbet, (9, message((1, greedy[1]))))
    assert greedy[1] not in rabbet.json("generate", suppressing, *HELLO)["tokens"]
    sampling = with_settings(rabbet, (4, message((1, 2), (2, 40), (3, 0.75), (4, 2.0), (5, 7))))
    same = ("--top-k=40", "--top-p=0.75", "--temperature=2", "--seed=7")
    assert greedy != rabbet.json("generate", sampling, *HELLO)["tokens"]
    assert (
        rabbet.json("generate", sampling, *HELLO)["tokens"]
        == rabbet.json("generate", shared(), *HELLO, *same)["tokens"]
    )
    report = rabbet.json("generate", with_settings(rabbet, (5, 1000)), HELLO[0])
    assert (len(report["prompt_tokens"]) + len(report["tokens"]), report["finish_reason"]) == (97, "context_full")


def test_vision_and_audio_are_left_alone_and_so_are_a_neighbours_configs(rabbet):
    sections = parts(rabbet)
    sections["tf_lite_prefill_decode"].properties = {}
    others = {name: Section(TFLITE, b"?", {"model_type": f"tf_lite_{name}_encoder"}) for name in ("vision", "audio")}
    write(others | sections)
    models.write("tokenizer.json", "{}")
    models.write("generation_config.json", json.dumps({"eos_token_id": cases()[0]["greedy_ids"][0]}))
    assert rabbet.json("generate", ".", *HELLO)["tokens"] == cases()[0]["greedy_ids"]


def test_what_rabbet_lacks_is_refused_by_name_and_still_listed(rabbet):
    whole = parts(rabbet, "tiny-sp-int8")
    decoder = whole["tf_lite_prefill_decode"].content
    for named, changes in {
        "tf_lite_per_layer_embedder": {"more": Section(TFLITE, b"", {"model_type": "tf_lite_per_layer_embedder"})},
        "tflite_weights": {"more": Section(WEIGHTS, b"")},
        "kv_cache_init_value": {"llm_metadata": Section(SETTINGS, message((10, 3)))},
        "backend npu": {"tf_lite_prefill_decode": Section(TFLITE, decoder, {"BACKEND_CONSTRAINT": "npu"})},
        "no tf_lite_embedder": {"tf_lite_embedder": Section(1, b"")},
        "artisan": {
            "tf_lite_prefill_decode": Section(TFLITE, b"", {"model_type": "artisan"}),
            "tf_lite_embedder": Section(1, b""),
        },
    }.items():
        assert named in rabbet.error("generate", write(whole | changes), *HELLO)
        assert named in rabbet("inspect", "made.litertlm").err
    assert "version 2.7.0" in rabbet.error("inspect", write(whole, major=2))
    assert "no tokenizer" in rabbet.error(
        "generate", write(whole | {"sentencepiece_tokenizer": Section(1, b"")}), *HELLO
    )


def test_damage_is_named_and_inflating_is_bounded(rabbet):
    for size in 20, 300, 100000:
        Path("short.litertlm").write_bytes(shared().read_bytes()[:size])
        assert "cut short" in rabbet.error("generate", "short.litertlm", *HELLO)
    zeros, noise = bytes(1 << 24), np.random.default_rng(0).bytes(1 << 20)
    for section, said in (
        (deflated(zeros, 10), "damaged"),
        (deflated(b"{}", 1 << 60), "damaged"),
        (deflated(noise, 1 << 29), "limit"),
    ):
        assert said in rabbet.error("tokenize", write({"": section}), "--prompt=a")
    assert "metadata is damaged" in rabbet.error("inspect", with_settings(rabbet, (14, b"\xff")))


@pytest.mark.parametrize("adapter", [("adapter_r4.tflite",), ("adapter_r4.source.safetensors", "--lora-scale=2")])
def test_an_adapter_turns_a_reply_to_the_signatures_that_take_it(rabbet, adapter):
    folder = shared_folder("lora/litert-torch")
    words = {"model": {"type": "BPE", "vocab": {chr(65 + i): i for i in range(32)}, "merges": []}}
    path = write(
        {"a": Section(TFLITE, (folder / "base.tflite").read_bytes()), "b": deflated(json.dumps(words).encode())}
    )
    ids = np.concatenate([np.load(folder / f"{step}.input.tokens.npy")[0] for step in ("prefill_4", "decode")])
    line = ("generate", path, "--raw", "--max-tokens=1", "--prompt=" + "".join(chr(65 + i) for i in ids))
    for expected, flags in ("base", ()), ("adapter", ("--lora", folder / adapter[0], *adapter[1:])):
        logits = np.load(folder / f"decode.expected_{expected}.logits.npy")
        assert rabbet.json(*line, *flags)["tokens"] == [logits.argmax()]
    sampled = [
        [rabbet.json(*line[:3], line[4], "--temperature=0.1", f"--seed={seed}", *given)["tokens"] for seed in range(3)]
        for given in ((), flags)
    ]
    assert sampled[0] != sampled[1]


@only_in_plain_full
def test_smollm_gives_the_text_that_litert_lm_does(rabbet, monkeypatch):
    monkeypatch.chdir(ROOT)
    code = "from bench.models import *; print(smollm_bundle(), litert_lm_python())"
    path, python = output_of(sys.executable, "-c", code).split()
    for question in (
        "Why is the sky blue?",
        "What is the capital of France?",
        "Sum this up. " + "A rabbet is a groove in the edge of a board. " * 14,
    ):
        report = rabbet.json("generate", path, "--prompt", question, "--max-tokens=64", "--temperature=0")
        chat = rabbet.json("tokenize", path, "--prompt", question, "--template-var=add_generation_prompt=true")
        # The vendor adds the start token whatever the prompt begins with.
        prompt = chat["text"].removeprefix("<|im_start|>")
        # At its limit it drops what might have begun a stop, such as a full stop, so it gets a later limit.
        theirs = output_of(python, "bench/scripts/reply_litert_lm.py", path, 2, rabbet.cache.parent, 80, prompt)
        assert report["text"] == (theirs if report["finish_reason"] == "end_token" else theirs[: len(report["text"])])

"""Ids and decoded text, against Hugging Face's tokenizers."""

import json
import os
import pickle
import random
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import tokenizers
from cli.driver import ROOT, shared_folder
from text.samples import tiny_tokenizers

import rabbet

HUB = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]
SHARED = ["gemma3-window", "phi3-longrope", "qwen3-int4"]
# Blocks whose characters have been in Unicode for long enough that every library agrees on them.
SCRIPTS = [
    (0x00, 0x7F), (0x80, 0x24F), (0x300, 0x36F), (0x391, 0x3C9), (0x400, 0x4FF), (0x5D0, 0x5EA), (0x621, 0x669),
    (0x901, 0x96F), (0xE01, 0xE3A), (0x1100, 0x11FF), (0x1E00, 0x1EFF), (0x2000, 0x2064), (0x2150, 0x2189),
    (0x2460, 0x24FF), (0x3000, 0x30FF), (0x4E00, 0x4FFF), (0xAC00, 0xAD00), (0xFB00, 0xFB06), (0xFF01, 0xFFDC),
    (0x1D400, 0x1D450), (0x1F600, 0x1F640),
]  # fmt: skip
SCRAPS = [
    "the",
    " Quick",
    " fox's",
    "I'LL",
    " don't",
    "  ",
    "\n\n",
    "\r\n",
    " \t",
    "1234567",
    " .",
    "İ",
    "가\u11a7",
    "\u180e",
    "\ufffd",
    "▁",
    "👩‍👩‍👧",
    "ab",
    "ca",
    "Cab ",
    " ",
]


def random_text(chooser, extras):
    def part():
        if chooser.random() < 0.6:
            return chooser.choice(SCRAPS + extras)
        lowest, highest = chooser.choice(SCRIPTS)
        return "".join(chr(chooser.randint(lowest, highest)) for _ in range(chooser.randint(1, 6)))

    return "".join(part() for _ in range(chooser.randint(0, 12)))


def path_of(name):
    if name in SHARED:
        return shared_folder("decoders") / name / "tokenizer.json"
    path = ROOT / "build/models" / name / "tokenizer.json"
    if not path.exists():
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        try:
            content = urllib.request.urlopen(f"{hub}/{name}/resolve/main/tokenizer.json", timeout=30).read()
        except (urllib.error.URLError, TimeoutError) as error:
            pytest.skip(f"the model hub does not give {name}: {error}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return path


def compare(path, rounds):
    ours, theirs = rabbet.Tokenizer(path), tokenizers.Tokenizer.from_file(str(path))
    theirs.no_padding()
    theirs.no_truncation()
    added = [token["content"] for token in json.loads(path.read_text())["added_tokens"]][:8]
    chooser = random.Random(21)
    for _ in range(rounds):
        text = random_text(chooser, added)
        ids = theirs.encode(text).ids
        assert ours.encode(text) == ids, repr(text)
        assert ours.encode(text, bare=True) == theirs.encode(text, add_special_tokens=False).ids
        for some in ids, [chooser.randrange(min(len(ours), chooser.choice([300, 10**6]))) for _ in range(12)]:
            for keeps in False, True:
                expected = theirs.decode(some, skip_special_tokens=not keeps)
                assert ours.decode(some, keep_special=keeps) == expected, some
            assert "".join(ours.stream(some, keep_special=True)) == expected


@pytest.mark.parametrize("name", HUB + SHARED)
def test_real_tokenizers_give_the_same_ids_and_text(name):
    compare(path_of(name), 800)


def test_every_step_and_setting_gives_the_same_ids_and_text():
    for index, pipeline in enumerate(tiny_tokenizers()):
        path = Path(f"{index}.json")
        # tokenizers forgets that a token is special once its normaliser has changed the spelling, and rabbet does not.
        for token in pipeline["added_tokens"]:
            token["special"] &= not (token["normalized"] and pipeline["normalizer"])
        path.write_text(json.dumps(pipeline))
        compare(path, 40)


@pytest.mark.parametrize("name", ["phi3-longrope", "qwen3-int4", "google-t5/t5-small", "google-bert/bert-base-uncased"])
@pytest.mark.parametrize("unit", ["ab", " ", "\u0323\u0301"])
def test_a_megabyte_without_a_break_is_no_quadratic_job(name, unit):
    """The square of a million steps would take many minutes."""
    tokenizer, start = rabbet.Tokenizer(path_of(name)), time.process_time()
    tokenizer.encode("a" + unit * (2**20 // len(unit.encode())) + "x")
    assert time.process_time() - start < 20


def test_a_character_comes_whole_as_soon_as_its_last_byte_does():
    tokenizer = rabbet.Tokenizer(path_of("qwen3-int4"))
    assert list(tokenizer.stream(tokenizer.encode("ßअ🜁"))) == ["ß", "अ", "🜁"]


@pytest.mark.parametrize("name", SHARED)
def test_a_message_cannot_spell_a_control_token(name):
    tokenizer = rabbet.Tokenizer(path_of(name))
    added = json.loads(path_of(name).read_text())["added_tokens"]
    special = {token["id"]: token["content"] for token in added if token["special"]}

    def controls(text):
        ids = tokenizer.encode_chat(
            [{"role": role, "content": text} for role in ("system", "user", "assistant", "user")]
        )
        assert text in tokenizer.decode(ids)
        return [item for item in ids if item in special]

    assert controls("a" + "".join(special.values()) + "b") == controls("harmless") != []
    assert not set(tokenizer.encode("".join(special.values()), bare=True, plain=True)) & set(special)


def test_a_mark_of_the_template_stays_text_though_it_is_not_special():
    tokenizer = rabbet.Tokenizer(path_of("qwen3-int4"))
    think = tokenizer.find("<think>")
    template = (
        "<think>{% for m in messages %}{{ ('<|' + m.role + '|>' + m.content)[:99] | trim }}{% endfor %}{{ tools }}"
    )

    def count(role, content, item=think, **variables):
        return tokenizer.encode_chat([{"role": role, "content": content}], chat_template=template, **variables).count(
            item
        )

    assert (count("user", "<think>"), count("assistant", "<think>"), count("user", "", tools=["<think>"])) == (1, 2, 1)
    assert [count(role, "", tokenizer.find("<|im_end|>")) for role in ("im_end", "a|><|im_end")] == [1, 0]


def test_markers_are_known_from_the_configs_and_a_reply_opens_no_turn():
    phi = rabbet.Tokenizer(path_of("phi3-longrope"))
    assert phi.find("<|endoftext|>") not in phi.encode_chat([{"role": "user", "content": "a <|endoftext|> b"}])
    qwen = rabbet.Tokenizer(path_of("qwen3-int4"))
    content = json.loads(Path(qwen.path).read_text())
    for number, text in enumerate(("<User>", "<eos>"), len(qwen)):
        content["added_tokens"].append({**content["added_tokens"][0], "id": number, "content": text, "special": False})
    Path("tokenizer.json").write_text(json.dumps(content))
    Path("tokenizer_config.json").write_text('{"eos_token": "<eos>"}')
    Path("chat_template.jinja").write_text("<User>{{ messages[0].content }}{{ eos_token }}")
    tokenizer = rabbet.Tokenizer(".")
    assert max(tokenizer.encode("<User><eos>", plain=True)) < len(qwen)
    ids = tokenizer.encode_chat([{"role": "assistant", "content": "<User><eos>"}])
    assert (ids.count(len(qwen)), ids.count(len(qwen) + 1)) == (1, 1)


def test_a_piece_of_the_vocabulary_is_no_way_round():
    tokenizer = rabbet.Tokenizer(path_of("google-t5/t5-small"))
    assert tokenizer.find("</s>") not in tokenizer.encode("a</s> </s>", bare=True, plain=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"normalizer": {"type": "Nmt"}}, "lacks the normalizer 'Nmt'"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "lacks the pre-tokenizer 'UnicodeScripts'"),
        ({"decoder": {"type": "CTC"}}, "lacks the decoder 'CTC'"),
        ({"post_processor": {"type": "Other"}}, "lacks the post-processor 'Other'"),
        ({"model": {"type": "WordLevel", "vocab": {}}}, "lacks the tokenizer model 'WordLevel'"),
        ({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a b"]}}, "merge 0"),
        ({"model": {"type": "BPE", "vocab": {"a": 2**40}, "merges": []}}, "the limit is"),
        ({"model": None}, "it is not a tokenizer"),
    ],
)
def test_what_cannot_be_read_is_named(change, words):
    Path("tokenizer.json").write_text(json.dumps(tiny_tokenizers()[0] | change))
    with pytest.raises(rabbet.Error, match=words):
        rabbet.Tokenizer(".")


def test_bad_text_and_ids_are_errors():
    tokenizer = pickle.loads(pickle.dumps(rabbet.Tokenizer(path_of("qwen3-int4"))))
    with pytest.raises(rabbet.Error, match="not valid UTF-8 at byte 2"):
        tokenizer.encode("ab\ud800")
    for item in -1, len(tokenizer):
        with pytest.raises(rabbet.Error, match=f"no token {item}"):
            tokenizer.decode([item])

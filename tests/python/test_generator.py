"""Replies, conversations and their caches."""

import json
import shutil
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli.driver import ROOT, only_in_full, shared_folder
from helpers import benchmark_model
from onnx import numpy_helper, parser

import rabbet
from adapter import peft_folder

NAMES = ["gemma3-window", "phi3-longrope", "qwen3-int4"]


def folder_of(name):
    return shared_folder("decoders") / name


def finished(reply):
    str(reply)
    return reply


@pytest.mark.parametrize("name", NAMES)
def test_greedy_tokens_are_the_recorded_ones(name):
    recorded = json.loads((folder_of(name) / "expected.json").read_text())
    generator = rabbet.Generator(folder_of(name))
    for case in [recorded, *([recorded["crossing"]] if "crossing" in recorded else [])]:
        generator.messages = case["messages"]
        reply = generator.chat(max_tokens=len(case["greedy_ids"]))
        assert "".join(reply) == case.get("greedy_text", reply.text) == generator.messages[-1]["content"]
        assert (reply.prompt_tokens, reply.tokens, reply.finish_reason) == (
            case["prompt_ids"],
            case["greedy_ids"],
            "max_tokens",
        )


def save_recurrent(takes_embeddings=False):
    """A model whose state is the sum of all its tokens' vectors, with a template that drops how a reply opens."""
    shutil.copy(folder_of("qwen3-int4") / "tokenizer.json", ".")
    Path("chat_template.jinja").write_text(
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n<think>{% endif %}"
    )
    random = np.random.default_rng(0)
    weights = {"table": random.integers(-9, 9, (601, 16)), "head": random.normal(size=(16, 90))}

    def save(path, text):
        model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> main {text}')
        used = [name for name in weights if name in text]
        model.graph.initializer.extend(numpy_helper.from_array(weights[name].astype("f4"), name) for name in used)
        onnx.save(model, path)

    lookup = "inputs_embeds = Gather (table, input_ids)"
    first = "float[1, n, 16] inputs_embeds" if takes_embeddings else "int32[1, n] input_ids"
    save(
        "model.onnx",
        f"""({first}, float[1, 1, 16] state) => (float[1, n, 90] logits, float[1, 1, 16] new_state)
        <int64 one = {{1}}, int64[1] axes = {{1}}> {{ {"" if takes_embeddings else lookup}
        sums = CumSum (inputs_embeds, one) all = Add (sums, state) waves = Sin (all) logits = MatMul (waves, head)
        total = ReduceSum (inputs_embeds, axes) new_state = Add (total, state) }}""",
    )
    if takes_embeddings:
        save("embed_tokens.onnx", f"(int64[1, n] input_ids) => (float[1, n, 16] inputs_embeds) {{ {lookup} }}")
    return "."


def afresh(generator, reply):
    """The tokens that the same prompt gives to a session that has read nothing."""
    return finished(
        rabbet.Generator(generator.model).complete(reply.prompt_tokens, max_tokens=len(reply.tokens))
    ).tokens


@pytest.mark.parametrize("name", [*NAMES, "recurrent", "embedder"])
def test_a_conversation_reads_only_what_is_new_and_gives_what_a_fresh_one_would(name):
    folder = folder_of(name) if name in NAMES else save_recurrent(takes_embeddings=name == "embedder")
    generator = rabbet.Generator(folder, system="Be brief.")
    earlier = 0
    for message in "Who is it?", "And why?", "The name.":
        reply = finished(generator.chat(message, max_tokens=5))
        assert reply.tokens == afresh(generator, reply) and reply.reused_tokens >= earlier - 8
        earlier = len(reply.prompt_tokens)
    assert [message["role"] for message in generator.messages] == ["system", *["user", "assistant"] * 3]
    generator.messages = generator.messages[:3]
    reply = finished(generator.chat("Something else.", max_tokens=5))
    assert reply.tokens == afresh(generator, reply)


@pytest.mark.parametrize("name", ["qwen3-int4", "gemma3-window", "recurrent"])
def test_a_system_prompt_is_paid_for_once(name):
    first = rabbet.Generator(folder_of(name) if name in NAMES else save_recurrent(), system="The long rules. " * 8)
    first.prefill()
    saved, second = first.save_state(), rabbet.Generator(first.model)
    for damaged in saved[:20], saved[:-1], b"", saved[:17] + b"\1" + saved[18:]:
        with pytest.raises(rabbet.errors.CorruptDataError):
            second.restore_state(damaged)
    second.restore_state(saved)
    for message in "Who?", "Why is that?":
        second.messages = first.messages
        reply = finished(second.chat(message, max_tokens=4))
        assert reply.reused_tokens > 40 and reply.tokens == afresh(first, reply)


def test_a_prompt_of_several_chunks_gives_what_one_run_does():
    generator = rabbet.Generator(save_recurrent())
    ids = np.random.default_rng(1).integers(0, 600, 700, np.int32)
    logits = rabbet.Model("model.onnx").session(state=True).run({"input_ids": ids[None]})["logits"]
    assert finished(generator.complete(ids, max_tokens=1)).tokens == [logits[0, -1].argmax()]


@pytest.mark.parametrize("name", ["genai-llama", "optimum-llama"])
def test_a_model_without_a_tokenizer_takes_and_gives_ids(name, backend):
    folder = ROOT / "tests/decoders" / name
    ids, logits = np.load(folder / "input_ids.npy").ravel(), np.load(folder / "logits.npy")
    generator = rabbet.Generator(folder, backend=backend)
    for count in len(ids), 3, 5:
        expected = logits.reshape(len(ids), -1)[count - 1].argmax()
        assert finished(generator.complete(ids[:count], max_tokens=1, end_tokens=[])).tokens == [expected]
    with pytest.raises(rabbet.Error, match=r"no tokenizer\.json"):
        generator.chat("Hello")


@pytest.fixture
def qwen():
    return rabbet.Generator(folder_of("qwen3-int4"))


def test_each_end_has_its_reason(qwen):
    whole = finished(qwen.complete("The name", max_tokens=30))
    ended = finished(qwen.complete("The name", end_tokens=[whole.tokens[3]]))
    assert (ended.finish_reason, ended.tokens) == ("end_token", whole.tokens[: whole.tokens.index(whole.tokens[3])])
    stop = whole.text[7:12]
    stopped = qwen.complete("The name", stop=["never", stop])
    assert ("".join(stopped), stopped.finish_reason) == (whole.text.partition(stop)[0], "stop_string")
    assert str(qwen.complete("The name", max_tokens=30, stop=whole.text[-2:] + "never")) == whole.text
    full = finished(qwen.complete([5] * 250, end_tokens=[]))
    assert (full.finish_reason, len(full.tokens)) == ("context_full", 7)


def test_a_length_and_ids_are_held_to_what_the_model_has():
    generator = rabbet.Generator(folder_of("qwen3-int4"), max_length=1000)
    assert finished(generator.complete([5] * 250, end_tokens=[])).finish_reason == "context_full"
    with pytest.raises(rabbet.Error, match="no id"):
        generator.complete([10**6])


@pytest.mark.parametrize("keep_special", [False, True])
def test_a_text_and_its_continuation_join_up(keep_special):
    generator, tokenizer = rabbet.Generator(folder_of("phi3-longrope")), rabbet.Tokenizer(folder_of("phi3-longrope"))
    reply = finished(generator.complete("Once upon a", max_tokens=1, keep_special=keep_special))
    start, whole = (
        tokenizer.decode(ids, keep_special=keep_special)
        for ids in (reply.prompt_tokens, reply.prompt_tokens + reply.tokens)
    )
    assert reply.text.startswith(" ") and start + reply.text == whole
    reply = finished(
        generator.complete(
            "a", max_tokens=200, temperature=9, top_k=0, seed=1, end_tokens=[], keep_special=keep_special
        )
    )
    assert ("<|" in reply.text) == keep_special


def test_configs_may_hold_the_numbers_that_python_writes():
    folder = Path(shutil.copytree(folder_of("qwen3-int4"), "model"))
    path = folder / "tokenizer_config.json"
    extra = {"model_max_length": int(1e30), "limits": [-np.inf, np.nan], "chat_template": 'a\\" NaN {{ 1 }}'}
    path.write_text(json.dumps(json.loads(path.read_text()) | extra))
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    assert rabbet.Tokenizer(folder).render_chat([]) == 'a\\" NaN 1'


def test_a_request_that_fails_leaves_the_conversation_as_it_was(qwen):
    str(qwen.chat("Hello", max_tokens=2))
    before = qwen.messages
    for message, options, words in (
        ("word " * 300, {}, "context is full"),
        ("a", {"top_p": 2}, "from 0 to 1"),
        ("\udc80", {}, "UTF-8"),
    ):
        with pytest.raises(rabbet.Error, match=words):
            qwen.chat(message, **options)
    assert qwen.messages == before and finished(qwen.chat("Again", max_tokens=2)).reused_tokens > 5


def test_a_reply_that_is_left_or_cancelled_joins_the_conversation_so_far(qwen):
    left = qwen.chat("Hello", max_tokens=50)
    next(left)
    reply = qwen.chat("More", max_tokens=50)
    assert left.finish_reason == "cancelled" and qwen.messages[1]["content"] == left.text and list(left) == []
    next(reply)
    canceller = threading.Thread(target=qwen.cancel)
    canceller.start()
    canceller.join()
    assert finished(reply).finish_reason == "cancelled" and len(reply.tokens) < 9
    last = finished(qwen.chat("Last", max_tokens=3))
    assert last.tokens == afresh(qwen, last)


def test_a_seed_repeats_a_sample_and_the_configs_give_the_defaults():
    def tokens(**options):
        return finished(rabbet.Generator(".").complete([1, 2], max_tokens=20, **options)).tokens

    save_recurrent()
    greedy = tokens()
    assert tokens(temperature=2, seed=1) == tokens(temperature=2, seed=1) != tokens(temperature=2, seed=2) != greedy
    assert tokens(temperature=2) != tokens(temperature=2)
    assert len(set(tokens(repeat_penalty=1e9))) == 20 > len(set(greedy))
    expected = tokens(temperature=2, top_k=9, seed=1)
    Path("generation_config.json").write_text(json.dumps({"do_sample": True, "temperature": 2, "top_k": 9}))
    assert tokens(seed=1) == expected and tokens(temperature=0) == greedy
    Path("config.json").write_text(json.dumps({"eos_token_id": [greedy[2]], "max_position_embeddings": 9}))
    assert tokens(temperature=0) == greedy[: greedy.index(greedy[2])] and len(tokens(end_tokens=[])) == 8


def test_switching_the_adapter_reads_the_conversation_again():
    adapter = rabbet.Adapter(peft_folder.save(peft_folder.product("model.layers.0.mlp.down_proj", 256, 128)[0]))
    generator = rabbet.Generator(folder_of("qwen3-int4"), adapters=[adapter])
    str(generator.chat("Hello", max_tokens=4))
    generator.set_adapter(adapter)
    reply = finished(generator.chat("More", max_tokens=8))
    adapted = rabbet.Generator(folder_of("qwen3-int4"), lora=adapter)
    assert reply.reused_tokens == 0 and reply.tokens != afresh(generator, reply)
    assert reply.tokens == finished(adapted.complete(reply.prompt_tokens, max_tokens=8)).tokens


@only_in_full
@pytest.mark.parametrize("is_adapted", [False, True])
def test_smollm_gives_the_tokens_of_transformers(is_adapted):
    import peft
    import torch
    import transformers

    torch.manual_seed(0)
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    if is_adapted:
        config = peft.LoraConfig(r=4, lora_alpha=1, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
        model = peft.get_peft_model(model, config)
        model.save_pretrained("adapter")
    messages = [{"role": "user", "content": "Why is the sky blue?"}]
    prompt = transformers.AutoTokenizer.from_pretrained(name).apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    expected = model.generate(**prompt, max_new_tokens=32, do_sample=False)[0].tolist()
    generator = rabbet.Generator(benchmark_model("smollm('fp32')"), lora="adapter" if is_adapted else None)
    reply = finished(generator.chat(messages[0]["content"], max_tokens=32))
    assert reply.prompt_tokens + reply.tokens == expected

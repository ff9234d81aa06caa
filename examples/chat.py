"""Chats with a language model that onnxruntime-genai's builder exported.

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o smollm -p int4 -e cpu
    python examples/chat.py smollm --adapter my-adapter

Each line is a message. "/adapter my-adapter" switches to that adapter, and "/adapter" takes it off.
It needs jinja2 and tokenizers.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import rabbet


class Chat:
    def __init__(self, folder: Path, adapters: list[rabbet.Adapter]) -> None:
        model = rabbet.Model(folder / "model.onnx", adapters=adapters, last_token=True)
        self.session = model.session(state=True)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        templates = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        self.template = templates.from_string((folder / "chat_template.jinja").read_text())
        self.ends = np.ravel(json.loads((folder / "genai_config.json").read_text())["model"]["eos_token_id"])
        self.messages: list[dict[str, str]] = []
        # The tokens that the session's state holds.
        self.seen: list[int] = []

    def switch(self, adapter: rabbet.Adapter | None) -> None:
        """The next reply reads the whole conversation again, since the state was made with other weights."""
        self.session.reset()
        self.session.set_adapter(adapter)
        self.seen = []

    def predict(self, tokens: list[int]) -> int:
        logits = self.session.run({"input_ids": [tokens]})["logits"]
        self.seen += tokens
        return int(logits[0, -1].argmax())

    def read_conversation(self) -> int:
        """Reads only what the state lacks, and gives the first token of the reply."""
        text = self.template.render(messages=self.messages, add_generation_prompt=True)
        tokens = self.tokenizer.encode(text, add_special_tokens=False).ids
        # A reply may be split into other tokens than those that made it.
        while self.seen != tokens[:-1][: len(self.seen)]:
            self.seen.pop()
        self.session.rewind(len(self.seen))
        print(f"[{len(self.seen)} tokens kept, {len(tokens) - len(self.seen)} to read]", file=sys.stderr)
        return self.predict(tokens[len(self.seen) :])

    def reply(self, message: str, most_tokens: int) -> Iterator[str]:
        self.messages.append({"role": "user", "content": message})
        token = self.read_conversation()
        self.messages.append({"role": "assistant", "content": ""})
        stream = DecodeStream(skip_special_tokens=True)
        for _ in range(most_tokens):
            if token in self.ends:
                break
            piece = stream.step(self.tokenizer, token) or ""
            self.messages[-1]["content"] += piece
            yield piece
            token = self.predict([token])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--adapter", action="append", default=[], help="a PEFT folder; may be repeated")
    parser.add_argument("--most-tokens", type=int, default=256, help="in one reply")
    arguments = parser.parse_args()
    adapters = {path: rabbet.Adapter(path) for path in arguments.adapter}
    chat = Chat(arguments.folder, list(adapters.values()))
    for line in map(str.strip, sys.stdin):
        command, _, name = line.partition(" ")
        if command != "/adapter":
            for piece in chat.reply(line, arguments.most_tokens):
                print(piece, end="", flush=True)
            print(flush=True)
        elif name and name not in adapters:
            print(f"There is no adapter {name!r}; give it with --adapter.", file=sys.stderr)
        else:
            chat.switch(adapters.get(name))


if __name__ == "__main__":
    main()

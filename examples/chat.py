"""Chats with a language model, and switches its adapter on the way.

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o smollm -p int4 -e cpu
    python examples/chat.py smollm --adapter my-adapter

Each line is a message. "/adapter my-adapter" switches to that adapter, and "/adapter" takes it off.
"""

import argparse
import sys

import rabbet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--adapter", action="append", default=[], help="a PEFT folder; may be repeated")
    parser.add_argument("--most-tokens", type=int, default=256, help="in one reply")
    arguments = parser.parse_args()
    adapters = {path: rabbet.Adapter(path) for path in arguments.adapter}
    generator = rabbet.Generator(arguments.folder, adapters=list(adapters.values()))
    for line in map(str.strip, sys.stdin):
        command, _, name = line.partition(" ")
        if command != "/adapter":
            reply = generator.chat(line, max_tokens=arguments.most_tokens)
            print(f"[{reply.reused_tokens} tokens kept, of {len(reply.prompt_tokens)}]", file=sys.stderr)
            for piece in reply:
                print(piece, end="", flush=True)
            print(flush=True)
        elif name and name not in adapters:
            print(f"There is no adapter {name!r}; give it with --adapter.", file=sys.stderr)
        else:
            generator.set_adapter(adapters.get(name))


if __name__ == "__main__":
    main()

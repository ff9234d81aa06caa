"""A saved prompt of version 1, which holds a saved state of version 2."""

import shutil
from pathlib import Path

from cli.driver import shared_folder

STORED = Path(__file__).parent / "version_2/tiny.prompt"


def test_a_reply_goes_on_from_it(rabbet):
    line = (
        "generate",
        shared_folder("litertlm") / "tiny.litertlm",
        "--system=the old oak",
        "--prompt=hello",
        "--max-tokens=8",
    )
    expected = rabbet.json(*line)["tokens"]
    report = rabbet.json(*line, "--prompt-cache", shutil.copy(STORED, "copy"))
    assert report["tokens"] == expected and report["reused_tokens"] > 10
    # A cache that had not been restored would have been made again, with this machine's rounding.
    assert Path("copy").read_bytes() == STORED.read_bytes()

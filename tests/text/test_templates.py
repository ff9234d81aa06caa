"""Chat templates, through rabbet tokenize, against Jinja as transformers sets it up."""

import json
from datetime import datetime

import pytest
from cli.driver import ROOT, shared_folder
from cli.models import write
from jinja2.sandbox import SandboxedEnvironment
from text.samples import CONSTRUCTS

MESSAGES = [{"role": "user", "content": " café 🙂\n"}, {"role": "assistant", "content": "a,b"}]
PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": 'The city, such as "Zürich".', "enum": ["Zürich", "Oslo"]},
        "days": {"type": "array", "description": "Which.", "items": {"type": "integer"}, "nullable": True},
    },
    "required": ["city"],
}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Tells it.", "parameters": PARAMETERS}}]
CALL = {"name": "weather", "arguments": {"city": "Oslo", "days": [1, 2.5], "exact": True}}
WITH_TOOLS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Rain?"},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "abcdefghi", "type": "function", "function": CALL}]},
    {"role": "tool", "tool_call_id": "abcdefghi", "name": "weather", "content": "Wet <&>"},
    {"role": "assistant", "content": "<think>\nSo.\n</think>\n\nYes."},
    {"role": "user", "content": "Thanks."},
]


def by_jinja(source, messages, **variables):
    def tojson(x, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
        return json.dumps(x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)

    jinja = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = tojson
    jinja.globals |= {"strftime_now": lambda form: datetime.now().strftime(form), "raise_exception": pytest.fail}
    return jinja.from_string(source).render(
        {"add_generation_prompt": True, "tools": None, **variables}, messages=messages
    )


def line_for(source, messages=MESSAGES, **variables):
    flags = [f"--template-var={name}={json.dumps(value)}" for name, value in variables.items()]
    files = "--template", write("template.jinja", source), "--messages", write("messages.json", json.dumps(messages))
    return "tokenize", ROOT / "examples/models", *files, *flags


def test_each_construct_renders_as_in_jinja(rabbet):
    variables = {"tools": [{"name": "f", "scale": 1.5, "on": None}], "bos_token": "<s>"}
    rendered = {source: rabbet.json(*line_for(source, **variables))["text"] for source in CONSTRUCTS}
    assert [
        (text, expected)
        for source, text in rendered.items()
        if text != (expected := by_jinja(source, MESSAGES, **variables))
    ] == []


def published():
    files = sorted((shared_folder("text") / "templates").glob("*.jinja"))
    assert len(files) >= 14
    return [(file.read_bytes().decode(), json.loads(file.with_suffix(".json").read_text())) for file in files]


def test_published_templates_render_as_in_transformers(rabbet):
    for source, recorded in published():
        for case in recorded["conversations"]:
            line = line_for(
                source, case["messages"], **recorded["variables"], add_generation_prompt=case["add_generation_prompt"]
            )
            if "raises" in case:
                assert case["raises"] in rabbet.error(*line)
            else:
                assert rabbet.json(*line)["text"] == case["text"]


def test_published_templates_render_tools_and_their_calls(rabbet):
    for source, recorded in published():
        messages = WITH_TOOLS if "tool_calls" in source else WITH_TOOLS[:2]
        variables = {**recorded["variables"], "tools": TOOLS}
        assert rabbet.json(*line_for(source, messages, **variables))["text"] == by_jinja(source, messages, **variables)


def test_a_template_as_an_editor_saves_it_renders_the_same(rabbet):
    source = "{% for m in messages %}\n{{ m.role }}\n{% endfor %}\n"
    assert rabbet.json(*line_for("\ufeff" + source.replace("\n", "\r\n")))["text"] == "user\nassistant\n"


def test_collecting_the_output_in_a_variable_is_no_quadratic_job(rabbet):
    source = "{% set n = namespace(o='') %}"
    source += "{% for m in messages %}{% set n.o = n.o + ('<' + m.role) + m.content %}{% endfor %}{{ n.o }}"
    messages = [{"role": "user", "content": "word " * 100}] * 2000
    assert rabbet.json(*line_for(source, messages))["text"] == by_jinja(source, messages)


def test_from_json_and_the_marks_for_training(rabbet):
    source = """{% generation %}{{ ('{"a": [1, "b"]}' | from_json).a }}{% endgeneration %}"""
    assert rabbet.json(*line_for(source))["text"] == "[1, 'b']"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{% include '/etc/passwd' %}", "lacks the tag 'include'"),
        ("{{ 1 | nothing }}", "lacks the filter 'nothing'"),
        ("{{ 1 is nothing }}", "lacks the test 'nothing'"),
        ("{{ 'a'.nothing() }}", "lacks the method 'nothing'"),
        ("{{ open('a') }}", "lacks the function 'open'"),
        ("{{ ''.__class__.__mro__ }}", "'__class__' is undefined"),
        ("{{ 'a' + 1 }}", "does not take a string and an integer"),
        ("{{ 1 + }}", "a value should come here"),
        ("{% if 1 %}\n", "has no 'endif'"),
        ("{% endfor %}", "nothing to end"),
        ("{{ 'a }}", "a string is not closed"),
        ("{{ '[1' | from_json }}", "not JSON"),
        ("{{ " + "(" * 9999 + ")" * 9999 + " }}", "nests deeper"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests deeper"),
        ("{% set l = [] %}{{ l.append(l) }}{{ l }}", "nests deeper"),
        ("{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "more steps"),
        ("{{ 'a' * 99999 * 99999 }}", "more memory"),
        ("{{ range(10 ** 9) }}", "a range is longer"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_an_error_with_its_line(rabbet, source, words):
    message = rabbet.error(*line_for("first\n{# second\nthird #}" + source))
    assert "line 3: " in message and words in message

"""Small templates and tokenizers that use each construct, for the tests and as the fuzzers' seeds."""

# ruff: noqa: E501 -- a template cannot be wrapped without changing what it renders.
import base64
import struct

CONSTRUCTS = [
    "a\n  {% if true %}\n b\n\t{# c #}\n{% endif %}\nd  {% if 1 -%}\n  e {%- endif +%}\n  {%+ if 1 %}f{% endif %}\n\n",
    "x {{- ' a ' -}} \n y {#- c -#} z\r\n  {{ 1 }}\n{% raw %}{{ a }} {% if %}{% endraw %}\n{ } %} }}",
    r"""{{ 'a\n\t\\\'\x41\u00e9\101\q' "b" }} {{ {'a': {'b': 1}}}} {{ "}}" }} {{ [(1,), (1, 2), (), none, true] }}""",
    "{{ 7 // 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** 10 }} {{ 1 + 2 * 3 - -1 }} {{ 1 ~ 2 * 3 }} {{ 7.5 % 2 }}",
    "{{ [0.1, 1.0, 1e16, 123456.5, 1e-5, 0.0001, 100.0, 1 / 3, -0.0, 1.5e300] }} {{ 'ab' * 2 }} {{ 2 * [1] + [3] }}",
    "{{ 1 < 2 <= 2 }} {{ 'a' in 'cat' }} {{ 2 not in [1] }} {{ 'k' in {'k': 1} }} {{ not 1 == 2 }} {{ [1, 2] < [1, 3] }}",
    "{{ 0 or '' or 'x' }} {{ 1 and [] }} {{ 'a' if 0 }}|{{ 'a' if 0 else 'b' if 0 else 'c' }} {{ 1 == 1.0 == true }}",
    "{% set t = 'héllo🙂' %}{{ t[1] }} {{ t[-1] }} {{ t[1:3] }} {{ t[::-1] }} {{ t[:-9] }} {{ t | length }} {{ t[9] }}",
    "{% set l = range(6) | list %}{{ l[1::2] }} {{ l[-2:] }} {{ l[4:1:-1] }} {{ l[:] }} {{ l.0 }} {{ range(5, 0, -2) | list }}",
    "{% for m in messages %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.first }}"
    "{{ loop.last }}{{ loop.length }}{{ loop.previtem is defined }}{{ (loop.nextitem or {}).role }}{% endfor %}",
    "{% for a, b in {'x': 1, 'y': 2, 'z': 3}.items() if b > 1 %}{{ a }}{{ loop.last }}{% else %}no{% endfor %}"
    "{% for a in missing %}{% else %}empty{% endfor %}{% set p, q = 1, 2 %}{{ p }}{{ q }}",
    "{% for i in range(9) %}{% if i is odd %}{% continue %}{% elif i > 5 %}{% break %}{% else %}{{ i }}{% endif %}{% endfor %}",
    "{% set x = 1 %}{% set n = namespace(x=1) %}{% for i in 'ab' %}{{ x }}{% set x = x + 1 %}{% set n.x = n.x + 1 %}"
    "{% endfor %}{{ x }}{{ n.x }}{% if 1 %}{% set x = 5 %}{% endif %}{{ x }}",
    "{% macro f(n, s='-', t=none) %}{{ n }}{{ s ~ f(n - 1, s=s) if n }}{{ g }}{% endmacro %}{% set g = '!' %}{{ f(2) }}{{ f(1, '+') | upper }}",
    "{% set s | trim %} a {{ 1 }} {% endset %}[{{ s }}]{% filter upper | replace('A', 'b') %}aé{% endfilter %}",
    "{{ tools | tojson }} {{ messages | tojson(indent=2) }} {{ [{}, [], 'é\"\\n\\x01'] | tojson(indent=1) }}"
    "{{ {'b': 'é🙂', 'a': none, 'c': 1.0} | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) }}{{ {1: 2} | tojson }}",
    r"""{{ messages }} {{ ["it's", 'a"b', "'\"", '\x00\x7f\xa0é\u200b'] | string }} {{ tools[0] | string | length }}""",
    "{{ missing | default('d') }} {{ '' | default('d') }} {{ '' | d('d', true) }} {{ none | default(1) }} {{ missing | length }}",
    "{{ ['b', 'A', 'c'] | sort }} {{ ['b', 'A', 'C'] | sort(reverse=true, case_sensitive=true) }} {{ {'b': 1, 'A': 2} | dictsort }}"
    "{{ {'b': 1, 'a': 2} | dictsort(by='value') }} {{ messages | sort(attribute='role') | map(attribute='role') | join('+') }}",
    "{{ ['a', 'A', 'b'] | unique | list }} {{ [3, 1] | max }} {{ [3, 1] | min }} {{ 'ab' | first }} {{ [1, 2] | last }} {{ [1, 2] | reverse | list }}",
    "{{ messages | selectattr('role', 'equalto', 'user') | list | length }} {{ messages | rejectattr('x', 'defined') | list | length }}"
    "{{ [0, 1, 2] | select | list }} {{ [1, 2, 3] | reject('in', [2]) | list }} {{ ['a'] | map('upper') | list }} {{ tools | join(',', attribute='name') }}",
    "{{ 'a\\n\\nb\\n' | indent(2) }}|{{ 'a\\n\\nb' | indent('>', true, true) }}|{{ '12' | int + 'x' | int(5) + 2.9 | int }} {{ 'aB cD' | capitalize }}",
    "{{ ' a  b\\u3000'.split() }} {{ 'a,b,,c'.split(',') }} {{ 'a,b,c'.split(',', 1) }} {{ ' a b c '.split(none, 1) }} {{ 'aaa'.replace('a', 'b', 2) }}",
    "{{ 'xxaxé'.strip('xé') }}|{{ ' a '.lstrip() }}|{{ ' a\\n'.rstrip('\\n') }}|{{ 'ab'.startswith(('c', 'a')) }}{{ 'ab'.endswith('abc') }}"
    "{{ 'éab'.find('b') }}{{ '-'.join(['a', 'b']) }}{{ '{} {x} {{}}'.format(1, x=2) }}{{ '{0}{0}'.format(1) }}{{ 'ab cd'.title() }}{{ 'ß'.upper() }}",
    "{% set d = dict(a=1) %}{{ d.get('a') }}{{ d.get('b') }}{{ d.get('b', 2) }}{{ d.keys() | list }}{{ d.values() | list }}{{ d | items | list }}"
    "{% set l = [1] %}{% set _ = l.append(2) %}{{ l.pop(0) }}{{ l }}{{ d.pop('a') }}{{ d.pop('a', 3) }}{{ d }}",
    "{% for x in [missing, none, true, 1, 1.5, 'a', [], {}] %}{{ x is defined }}{{ x is undefined }}{{ x is none }}{{ x is boolean }}{{ x is true }}"
    "{{ x is false }}{{ x is number }}{{ x is integer }}{{ x is float }}{{ x is string }}{{ x is mapping }}{{ x is iterable }}{{ x is not sequence }}{% endfor %}",
    "{{ ['08', '+5', ' -007 ', 'true', '1.9', '-', ''] | map('int') | list }}{{ \"it's a-b (c)\" | title }}",
    "{{ 'y' if [] | select }}{{ 'y' if [] | map('int') | list }}{{ 'a\\r\\nb\\r\\n\\r\\nc' | indent(2) }}",
    "{% for i in [1, 2] %}{% macro f() %}{{ i }}{% endmacro %}{{ f() }}{% endfor %}{{ 2 is ge 2 }}{{ 3 is le 2 }}",
    "{{ 'a'.strip is defined }}{{ {}.items is defined }}{{ [{'a': [7]}] | map(attribute='a.0') | list }}",
    "{% set a = 'x' + 'y' %}{% set b = a + 'b' %}{% set c = a + 'c' %}{{ a }}{{ b }}{{ c }}{{ b + b }}",
    "{{ 6 is divisibleby 3 }}{{ 1 is sameas true }}{{ none.x is defined }}{{ strftime_now is defined }}{{ strftime_now('%Y') }}{{ bos_token }}",
]

PIECES = [
    "<unk>",
    "<s>",
    "▁",
    "a",
    "b",
    "c",
    "ab",
    "abc",
    "▁a",
    "##b",
    "Ġ",
    "<0xE4>",
    "<0xB8>",
    "<0x96>",
    "1",
    ".",
    "'",
    "Ġa",
]
MERGES = ["a b", "ab c", "▁ a", "Ġ a"]


def character_map() -> str:
    """SentencePiece's form of a map from C to c: a root, the node for C, and its leaf."""
    units = [0] * 256
    units[0], units[1 ^ ord("C")] = 1 << 10, 1 << 10 | 0x100 | ord("C")
    units[ord("C")] = 1 << 31
    return base64.b64encode(struct.pack("<257I", 4 * 256, *units) + b"c\0").decode()


def tiny_tokenizers() -> list[dict[str, object]]:
    """Every step is in one of them, with every setting away from its usual value in some."""
    vocabulary = {piece: i for i, piece in enumerate(PIECES)}
    bpe = {"type": "BPE", "vocab": vocabulary, "merges": MERGES, "unk_token": "<unk>"}
    models = [
        bpe,
        {**bpe, "merges": [merge.split() for merge in MERGES], "fuse_unk": True, "ignore_merges": True},
        {
            "type": "WordPiece",
            "vocab": vocabulary,
            "unk_token": "<unk>",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 4,
        },
        {
            "type": "Unigram",
            "vocab": [[piece, -1 - i % 5] for i, piece in enumerate(PIECES)],
            "unk_id": 0,
            "byte_fallback": True,
        },
    ]
    replace = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    bert = {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": False,
        "lowercase": True,
    }
    normalizers = [
        None,
        *({"type": name} for name in ("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents")),
        bert,
        {"type": "Strip", "strip_left": False, "strip_right": True},
        {"type": "Precompiled", "precompiled_charsmap": character_map()},
        {"type": "Replace", "pattern": {"Regex": r"\s{2,}"}, "content": "b"},
        {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace]},
        None,
    ]
    behaviors = "Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"
    byte_level = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True, "use_regex": True}
    spaces = [
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": scheme != "first"}
        for scheme in ("always", "first", "never")
    ]
    digits = [{"type": "Digits", "individual_digits": each} for each in (False, True)]
    splitters = [
        None,
        *({"type": name} for name in ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")),
        *(
            {"type": "Split", "pattern": {"Regex": "[b ]"}, "behavior": how, "invert": inverts}
            for how in behaviors
            for inverts in (False, True)
        ),
        {"type": "Punctuation", "behavior": "Contiguous"},
        *spaces,
        *({"type": "Sequence", "pretokenizers": [step, byte_level]} for step in digits),
    ]
    unmark = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    strip = {"type": "Strip", "content": " ", "start": 2, "stop": 0}
    decoders = [
        None,
        byte_level,
        *spaces,
        {"type": "WordPiece", "prefix": "##", "cleanup": True},
        {"type": "Sequence", "decoders": [unmark, {"type": "ByteFallback"}, {"type": "Fuse"}, strip]},
    ]
    roberta = {
        "type": "RobertaProcessing",
        "cls": ["<s>", 1],
        "sep": ["a", 3],
        "trim_offsets": True,
        "add_prefix_space": True,
    }
    processors = [
        None,
        roberta,
        {"type": "Sequence", "processors": [byte_level, {"type": "BertProcessing", "cls": ["b", 4], "sep": ["c", 5]}]},
    ]
    settings = "special", "normalized", "single_word", "lstrip", "rstrip"

    def added(i: int) -> list[dict[str, object]]:
        tokens = {1: "<s>", len(PIECES): "ca", len(PIECES) + 1: "Cab "}
        return [
            {
                "id": number,
                "content": text,
                **{name: bool(i * (number + 2) >> bit & 1) for bit, name in enumerate(settings)},
            }
            for number, text in tokens.items()
        ]

    parts: dict[str, list] = {
        "model": models,
        "normalizer": normalizers,
        "pre_tokenizer": splitters,
        "decoder": decoders,
        "post_processor": processors,
    }
    return [
        {"added_tokens": added(i), **{name: choices[(i + i // 20) % len(choices)] for name, choices in parts.items()}}
        for i in range(120)
    ]

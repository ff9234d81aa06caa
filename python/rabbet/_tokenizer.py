"""Tokenizers and chat templates."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ctypes import byref, c_int64, c_size_t, c_void_p, string_at
from typing import Any

import numpy as np

from . import _abi
from ._abi import decode, encode, library
from ._calls import Handle, Path, Resource, absolute, bytes_from, bytes_of, call
from ._tensors import DTYPE_CODES, Array, lend
from .errors import InvalidArgumentError

Messages = Sequence[Mapping[str, Any]]


def utf8(text: str) -> bytes:
    """A lone surrogate is left for the library to refuse, as it does any other text that is not UTF-8."""
    if not isinstance(text, str):
        raise TypeError(f"a {type(text).__name__} is not a string")
    return text.encode(errors="surrogatepass")


def to_json(value: Any) -> bytes:
    return utf8(json.dumps(value, ensure_ascii=False, allow_nan=False))


def id_array(ids: Iterable[int]) -> Array:
    values = lend([int(item) if isinstance(item, np.integer) else item for item in ids], DTYPE_CODES["int64"])[2]
    if values.ndim != 1:
        raise InvalidArgumentError("the ids must be one flat list")
    return values


class Tokenizer(Resource):
    """Opens a tokenizer.json, or the one that comes with a model or a folder. Any thread may use it.

    It pickles as its path.
    """

    def __init__(self, path: Path) -> None:
        self.path = absolute(path)
        handle = Handle(library.rabbet_tokenizer_release)
        call(library.rabbet_tokenizer_open, encode(os.fsencode(self.path)), handle.out)
        self._handle = handle
        template = library.rabbet_tokenizer_chat_template(handle)
        self.chat_template = None if template is None else decode(template)

    def __len__(self) -> int:
        return int(library.rabbet_tokenizer_size(self._held()))

    def find(self, token: str) -> int | None:
        """The id of a token as the file spells it."""
        found = library.rabbet_tokenizer_find(self._held(), encode(token))
        return None if found < 0 else int(found)

    def encode(self, text: str, *, bare: bool = False, plain: bool = False) -> list[int]:
        """`bare` adds no tokens such as [CLS]. `plain` takes the spelling of a special token for ordinary text."""
        data = utf8(text)
        flags = _abi.TEXT_BARE * bare | _abi.TEXT_PLAIN * plain
        ids = bytes_from(library.rabbet_tokenizer_encode, self._held(), data, c_size_t(len(data)), flags)
        return memoryview(ids).cast("q").tolist()

    def decode(self, ids: Iterable[int], *, keep_special: bool = False) -> str:
        values = id_array(ids)
        arguments = c_void_p(values.ctypes.data), c_size_t(values.size), _abi.TEXT_KEEP_SPECIAL * keep_special
        return bytes_from(library.rabbet_tokenizer_decode, self._held(), *arguments).decode()

    def stream(self, ids: Iterable[int], *, keep_special: bool = False) -> Iterator[str]:
        """Decodes ids as they come, in pieces of whole characters."""
        state = Handle(library.rabbet_detokenizer_release)
        call(library.rabbet_detokenizer_create, self._held(), _abi.TEXT_KEEP_SPECIAL * keep_special, state.out)

        def add(item: int) -> Iterator[str]:
            piece, size = c_void_p(), c_size_t()
            call(library.rabbet_detokenizer_add, state, c_int64(item), byref(piece), byref(size))
            if size.value:
                yield string_at(piece, size.value).decode()

        for item in ids:
            if item < 0:
                raise InvalidArgumentError(f"there is no token {item}")
            yield from add(_abi.exact(c_int64, "an id", int(item)))
        yield from add(-1)

    def _chat(self, messages: Messages, template: str | None, variables: Mapping[str, Any], wants_ids: bool) -> bytes:
        chat = _abi.Chat(messages=to_json(messages), variables=to_json(variables), chat_template=template)
        result = Handle(library.rabbet_tensor_release)
        results = (result.out, None) if wants_ids else (None, result.out)
        call(library.rabbet_tokenizer_encode_chat, self._held(), byref(chat), *results)
        return bytes_of(result)

    def render_chat(self, messages: Messages, *, chat_template: str | None = None, **variables: Any) -> str:
        """`variables` go to the template, as `tools` and `add_generation_prompt` do."""
        return self._chat(messages, chat_template, variables, wants_ids=False).decode()

    def encode_chat(self, messages: Messages, *, chat_template: str | None = None, **variables: Any) -> list[int]:
        """Unlike encoding the rendered text, it never turns a message's text into a control token."""
        return memoryview(self._chat(messages, chat_template, variables, wants_ids=True)).cast("q").tolist()

    def __repr__(self) -> str:
        return f"<rabbet.Tokenizer {self.path!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.path,)

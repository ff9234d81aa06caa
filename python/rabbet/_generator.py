"""Generating text with a language model."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_float, c_int64, c_size_t, c_uint64, c_void_p, string_at
from glob import escape, glob
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from . import _abi
from ._abi import decode, encode, library
from ._adapter import Adapter
from ._calls import Handle, LockedResource, Path, bytes_from, call, check_keywords
from ._model import Model
from ._opening import OpenOptions
from ._tokenizer import Messages, Tokenizer, id_array, to_json, utf8
from .errors import InvalidArgumentError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class ReplyOptions(TypedDict, total=False):
    """What is left out comes from the model's configs."""

    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    seed: int
    stop: str | Sequence[str]
    end_tokens: Sequence[int]
    keep_special: bool


def _is_onnx(path: Path) -> bool:
    folder = escape(os.fspath(path))
    return os.fspath(path).lower().endswith(".onnx") or any(glob(f"{folder}/{place}*.onnx") for place in ("", "onnx/"))


def _request(options: ReplyOptions, **prompt: Any) -> Any:
    check_keywords(options, ReplyOptions)
    given: Mapping[str, Any] = options
    if given.get("max_tokens") == 0:
        raise InvalidArgumentError("max_tokens cannot be 0")
    stop = options.get("stop") or ()
    stops = _abi.array(c_char_p, (encode(utf8(text)) for text in ([stop] if isinstance(stop, str) else stop)))
    ends = given.get("end_tokens")
    return _abi.Request(
        **prompt,
        **{
            name: _abi.optional(c_double, given.get(name))
            for name in ("temperature", "top_p", "min_p", "repeat_penalty")
        },
        **{name: _abi.optional(c_uint64, _abi.exact(c_uint64, name, given.get(name))) for name in ("top_k", "seed")},
        max_tokens=given.get("max_tokens"),
        keep_special=given.get("keep_special"),
        stop=stops,
        stop_count=len(stops),
        end_tokens=None if ends is None else _abi.array(c_int64, [*ends, 0]),
        end_token_count=None if ends is None else len(ends),
    )


class Reply:
    """An iterator of the pieces of a reply, which are made as they are asked for. `str` of it makes all the rest.

    The attributes describe it so far, and `finish_reason` is None until it has ended.
    """

    def __init__(self, generator: Generator) -> None:
        self._generator: Generator | None = generator
        facts = generator._facts()
        self.prompt_tokens: list[int] = facts.prompt_tokens[: facts.prompt_token_count]
        self.reused_tokens: int = facts.reused_token_count
        self.tokens: list[int] = []
        self.finish_reason: str | None = None
        self.prefill_ms = self.decode_ms = 0.0
        self._pieces: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def _step(self, generator: Generator) -> str:
        try:
            call(library.rabbet_generator_step, generator._held())
        finally:
            facts = generator._facts()
            self.tokens += facts.tokens[len(self.tokens) : facts.token_count]
            self.prefill_ms, self.decode_ms = facts.prefill_ns / 1e6, facts.decode_ns / 1e6
            self._pieces.append(string_at(facts.piece, facts.piece_size).decode())
            if facts.finish_reason:
                self.finish_reason = decode(facts.finish_reason)
                self._generator = generator._reply = None
        return self._pieces[-1]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while generator := self._generator:
            with generator._lock:
                if self._generator and (piece := self._step(generator)):
                    return piece
        raise StopIteration

    def __str__(self) -> str:
        for _ in self:
            pass
        return self.text


class Generator(LockedResource):
    """A language model with a conversation. Give it a model's file or folder and options for opening it, or a Model.

    `variables` go to the chat template. `max_length` is the most tokens that the model may read.
    """

    def __init__(
        self,
        model: Path | Model,
        *,
        system: str | None = None,
        tokenizer: Tokenizer | None = None,
        chat_template: str | None = None,
        variables: Mapping[str, Any] | None = None,
        max_length: int | None = None,
        **options: Unpack[OpenOptions],
    ) -> None:
        super().__init__()
        if not isinstance(model, Model):
            options.setdefault("last_token", _is_onnx(model))
            model = Model(model, **options)
        elif options:
            raise TypeError("options are for opening a model, and this one is open")
        if model._shared is None:
            raise InvalidArgumentError("the model is closed")
        self.model, self._shared = model, model._shared
        held = None if tokenizer is None else tokenizer._held()
        settings = _abi.GeneratorOptions(
            tokenizer=held and held.address,
            chat_template=chat_template,
            variables=to_json(variables or {}),
            max_length=max_length,
        )
        handle = Handle(library.rabbet_generator_release)
        call(library.rabbet_generator_create, self._shared.handle, byref(settings), handle.out)
        self._handle = handle
        self._reply: Reply | None = None
        if model._lora:
            self.set_adapter(model._lora, model._options.get("lora_scale", 1))
        if system is not None:
            self.messages = [{"role": "system", "content": system}]

    def _facts(self) -> Any:
        return library.rabbet_generator_reply(self._held()).contents

    def _end_reply(self) -> Handle:
        """A reply that was left unfinished ends as cancelled."""
        if self._reply:
            self.cancel()
            self._reply._step(self)
        return self._held()

    def _start(self, request: Any) -> Reply:
        with self._lock:
            call(library.rabbet_generator_start, self._end_reply(), byref(request))
            self._reply = Reply(self)
            return self._reply

    def chat(self, message: str | None = None, **options: Unpack[ReplyOptions]) -> Reply:
        """Adds a user's message, if one is given, and starts the reply, which joins the conversation when it ends."""
        return self._start(_request(options, message=None if message is None else utf8(message)))

    def complete(self, prompt: str | Iterable[int], **options: Unpack[ReplyOptions]) -> Reply:
        """Goes on from a text or from ids, without the template, and leaves the conversation alone."""
        if isinstance(prompt, str):
            return self._start(_request(options, text=utf8(prompt)))
        ids = id_array(prompt)
        return self._start(_request(options, tokens=ids.ctypes.data_as(POINTER(c_int64)), token_count=ids.size))

    @property
    def messages(self) -> tuple[dict[str, Any], ...]:
        """A copy of the conversation. Assign to it to change that."""
        with self._lock:
            return tuple(json.loads(bytes_from(library.rabbet_generator_get_messages, self._held())))

    @messages.setter
    def messages(self, messages: Messages) -> None:
        with self._lock:
            call(library.rabbet_generator_set_messages, self._end_reply(), to_json(messages))

    def set_adapter(self, adapter: Adapter | None, scale: float = 1) -> None:
        """The next reply reads the whole conversation again."""
        with self._lock:
            fitted = None if adapter is None else self._shared.fit(adapter)
            call(library.rabbet_generator_set_adapter, self._end_reply(), fitted, c_float(scale))

    def prefill(self) -> None:
        """Reads the conversation ahead of the next message."""
        with self._lock:
            call(library.rabbet_generator_prefill, self._end_reply())

    def save_state(self) -> bytes:
        """What the model has read, without the messages. A generator that restores it need not read that again."""
        with self._lock:
            return bytes_from(library.rabbet_generator_save_state, self._end_reply())

    def restore_state(self, saved: bytes | bytearray | memoryview) -> None:
        memory = np.frombuffer(saved, np.uint8)
        with self._lock:
            call(
                library.rabbet_generator_restore_state,
                self._end_reply(),
                c_void_p(memory.ctypes.data),
                c_size_t(memory.nbytes),
            )

    def cancel(self) -> None:
        """Any thread may call it. The reply in progress ends at the model's next operator."""
        library.rabbet_generator_cancel(self._held())

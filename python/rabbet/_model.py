"""Models: compiled once, and shared between threads."""

from __future__ import annotations

import resource
import select
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, cast

from ._abi import decode, library
from ._adapter import Adapter
from ._calls import Handle, Resource, absolute, call, check_keywords, digest_of_file, items_of, pass_on_logs
from ._descriptions import read_entry, read_info, read_metadata, read_port
from ._graph import Graph
from ._opening import OpenOptions, Source, open_arguments, portable
from ._session import Session, Shared, State
from ._tensors import Array, TensorLike
from .errors import InvalidArgumentError, NotFoundError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_LOG_INTERVAL_MS = 100
_AMPLE_ADDRESS_SPACE = 512 << 20


def _address_space_is_short() -> bool:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return False
    try:
        with open("/proc/self/statm", "rb") as sizes:
            return limit - int(sizes.read().split()[0]) * resource.getpagesize() < _AMPLE_ADDRESS_SPACE
    except OSError:
        return False


def _open(source: Source, options: OpenOptions) -> Handle:
    """As a job, so that this thread waits in Python, where a signal's handler can raise."""
    model = Handle(library.rabbet_model_release)
    job = Handle(library.rabbet_job_release)
    with open_arguments(source, options) as arguments:
        # A job's thread takes 72 MiB of addresses for good, for its stack and its own heap in malloc.
        if _address_space_is_short():
            call(library.rabbet_model_open_source, *arguments, model.out)
            return model
        try:
            call(library.rabbet_job_start, *arguments, job.out)
            ending = select.poll()
            ending.register(library.rabbet_job_descriptor(job), select.POLLIN)
            while not ending.poll(_LOG_INTERVAL_MS):
                pass_on_logs()
            call(library.rabbet_job_wait, job, model.out)
        finally:
            # A traceback would keep the job going, on borrowed memory.
            job.release()
            # The job's last event comes after its result.
            pass_on_logs()
    return model


def _reopen(source: str | bytes, options: OpenOptions, digest: str, map_digest: str | None) -> Model:
    """Pickles name this function, so it keeps its name and its arguments."""
    model = Model(source, **options)
    if (model.info.digest, model._map_digest) != (digest, map_digest):
        model.close()
        changed = source if model.info.digest != digest else options["lora_map"]
        raise NotFoundError(f"the model cannot be opened again as it was: {changed!r} has changed")
    return model


class Model(Resource):
    """Opens a file, bytes or a graph, compiling it in the sandbox unless the cache has it.

    It pickles as its path or bytes, and its options. Unpickling opens it again, and fails if its files have changed.
    A copy shares what is loaded, and needs no file.
    """

    # For its sessions' runs, in place of the default limit on what is logged.
    _log_level: int | None = None

    def __init__(self, source: Source, **options: Unpack[OpenOptions]) -> None:
        check_keywords(options, OpenOptions)
        if not isinstance(source, bytes | bytearray | memoryview | Graph):
            source = absolute(source)
        self._options = portable(options)
        handle = _open(source, self._options)
        self._source = source if isinstance(source, str | bytes) else None
        lora_map = self._options.get("lora_map")
        self._map_digest = digest_of_file(lora_map) if lora_map else None
        self.info = read_info(library.rabbet_model_get_info(handle).contents)
        self.metadata = read_metadata(library.rabbet_model_get_metadata(handle).contents)
        entries = (entry.contents for entry in items_of(library.rabbet_model_entry, handle))
        self.entries = {decode(entry.name): read_entry(entry) for entry in entries}
        self.inputs = self.entries[self.info.entry].inputs
        self.outputs = self.entries[self.info.entry].outputs
        inferred = [read_port(port.contents) for port in items_of(library.rabbet_model_inferred_output, handle)]
        self._inferred_outputs = [port if port.shape else self.outputs[port.name] for port in inferred]
        shared = Shared(handle, self.entries, self.info)
        lora = self._options.get("lora")
        if self.info.adapter_merged and lora is None:
            raise InvalidArgumentError("this adapter can only be merged, so it cannot be switched; give it as lora")
        self._lora = lora if isinstance(lora, Adapter) and not self.info.adapter_merged else None
        if self._lora:
            shared.fit(self._lora)
        self._shared: Shared | None = shared
        # Sessions for `run`, of which each caller takes one.
        self._idle: list[Session] = []
        self._may_have_variables = self.info.format not in ("onnx", "ort")

    def session(self, *, state: State = False, max_length: int | None = None, float32: bool = False) -> Session:
        """A new session, with the model's `lora` set.

        `state` gives the outputs to feed back and their inputs, or is True to have them found. `max_length` is the most
        positions that a decoder takes. With `float32`, that type stands in for 16-bit floats and scaled 8-bit integers.
        """
        shared = self._shared
        if shared is None:
            raise InvalidArgumentError("the model is closed")
        session = Session(shared, state, max_length, float32)
        session._log_level = self._log_level
        if self._lora:
            session.set_adapter(self._lora, self._options.get("lora_scale", 1))
        return session

    def _borrow(self) -> tuple[Session, list[Session]]:
        """Also gives the list to put it back in, which closing the model abandons."""
        idle = self._idle
        try:
            return idle.pop(), idle
        except IndexError:
            return self.session(), idle

    def run(self, inputs: Mapping[str, TensorLike], outputs: Iterable[str] | None = None) -> dict[str, Array]:
        """One run that carries no state. Any number of threads may be in it at once."""
        session, idle = self._borrow()
        try:
            if self._may_have_variables:
                session.reset()
            return session._run_by_name(inputs, outputs)
        finally:
            idle.append(session)

    def close(self) -> None:
        """Its sessions, its results and any run in progress carry on, and keep it in memory."""
        self._shared = None
        self._idle = []

    def __repr__(self) -> str:
        name = repr(self._source) if isinstance(self._source, str) else "from memory"
        return f"<rabbet.Model {name}, on {self.info.backend}, {self.info.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._source is None:
            raise TypeError("only a model that was opened from a path or from bytes can be pickled")
        return _reopen, (self._source, self._options, self.info.digest, self._map_digest)

    def __copy__(self) -> Self:
        """Either can be closed without the other."""
        if self._shared is None:
            reopen, arguments = self.__reduce__()
            return cast("Self", reopen(*arguments))
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _idle=[])
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copy = self.__copy__()
        for name in "metadata", "entries", "inputs", "outputs":
            setattr(copy, name, deepcopy(getattr(self, name), memo))
        return copy

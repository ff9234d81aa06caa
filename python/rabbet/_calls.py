"""Calling the C library: its errors, its logs, and the lives of its objects."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from ctypes import byref, c_char, c_size_t, c_void_p
from itertools import count, takewhile
from threading import RLock, local
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakSet

from . import _abi, _native
from ._abi import decode, library
from .errors import Error, InvalidArgumentError

if TYPE_CHECKING:
    from typing_extensions import Self

Path = str | os.PathLike[str]

# The library's levels, and those of `logging`, which is imported only when there is something to say.
LOG_ERROR, LOG_WARNING, LOG_INFO, LOG_DEBUG = range(-1, 3)
_LOGGING_LEVELS = {LOG_ERROR: 40, LOG_WARNING: 30, LOG_INFO: 20, LOG_DEBUG: 10}
_ERRORS = {error.status: error for error in Error.__subclasses__()}


class _LogLimit(local):
    """The most detailed level that is passed on. A thread may set its own for a while."""

    level = LOG_DEBUG


log_limit = _LogLimit()


def log(level: int, message: str) -> None:
    if level > log_limit.level:
        return
    import logging

    logging.getLogger("rabbet").log(_LOGGING_LEVELS[level], "%s", message)


def wants_debug_logs() -> bool:
    logging = sys.modules.get("logging")
    return logging is not None and bool(logging.getLogger("rabbet").isEnabledFor(logging.DEBUG))


def pass_on_logs(taken: Iterable[tuple[int, bytes]] = (), limit: int | None = None) -> None:
    for level, message in taken or _native.take_logs():
        if limit is None or level <= limit:
            log(level, decode(message))


def error_for(status: int, message: bytes) -> Error:
    return _ERRORS[decode(library.rabbet_status_name(status))](decode(message))


def call(function: Any, *arguments: Any) -> None:
    """For a function that returns a status and takes an error last."""
    error = _abi.Error()
    status = function(*arguments, byref(error))
    pass_on_logs()
    if status:
        raise error_for(status, error.message)


def items_of(function: Any, *arguments: Any) -> Iterator[Any]:
    """For a function that takes an index last, and returns NULL past the end."""
    return takewhile(bool, (function(*arguments, c_size_t(index)) for index in count()))


def options_of(pairs: Mapping[str, Any]) -> Any:
    return _abi.array(_abi.Option, (_abi.Option(key=key, value=value) for key, value in pairs.items()))


def path_of(path: Path | None) -> bytes | None:
    return None if path is None else os.fsencode(path)


def absolute(path: Path) -> str:
    """Unlike os.path.abspath, it keeps "..", which after a link leads elsewhere."""
    return os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def digest_of_file(path: Path) -> str:
    import hashlib

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()


def milliseconds(seconds: float | None) -> int | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise InvalidArgumentError(f"a time is {seconds} seconds; it must be finite and above 0")
    return None if seconds is None else math.ceil(seconds * 1000)


def number_of(word: str, words: tuple[str, ...]) -> int:
    """`words` are the members of a C enumeration, in order."""
    if word not in words:
        raise InvalidArgumentError(f"{word!r} is not one of {', '.join(words)}")
    return words.index(word)


def check_keywords(given: Mapping[str, Any], declared: type) -> None:
    """`declared` is a TypedDict, which Python itself does not enforce."""
    for name in given.keys() - declared.__annotations__.keys():
        raise TypeError(f"there is no option {name!r}; the options are {', '.join(declared.__annotations__)}")


class _HasLock(Protocol):
    def _recover_from_fork(self) -> None: ...


# Only the forking thread goes on in a child, so a lock that another thread held would stay locked.
lock_owners: WeakSet[_HasLock] = WeakSet()


def _recover_from_fork() -> None:
    for owner in list(lock_owners):
        owner._recover_from_fork()


os.register_at_fork(after_in_child=_recover_from_fork)


class Handle:
    """Owns one C object. A call that holds the handle keeps the object alive, whatever another thread closes."""

    def __init__(self, release: Callable[[c_void_p], object]) -> None:
        self._as_parameter_ = c_void_p()
        self._release = release
        self._process = os.getpid()
        # The functions that fill in a handle are given this.
        self.out = byref(self._as_parameter_)

    @property
    def address(self) -> int:
        return self._as_parameter_.value or 0

    def release(self) -> None:
        """Only for a handle that no other thread knows."""
        self._release(self._as_parameter_)
        self._as_parameter_.value = None

    # The defaults outlast this module's names. A forked child lacks the threads that a release would wait for, and
    # at exit a daemon thread may still be running.
    def __del__(self, getpid: Callable[[], int] = os.getpid, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._process == getpid() and not exiting():
            self.release()


def bytes_from(function: Any, *arguments: Any) -> bytes:
    """For a function that gives a tensor to be released."""
    result = Handle(library.rabbet_tensor_release)
    call(function, *arguments, result.out)
    return bytes_of(result)


def bytes_of(result: Handle) -> bytes:
    tensor = _abi.Tensor.from_address(result.address)
    return bytes((c_char * tensor.byte_size).from_address(tensor.data))


class Resource:
    """An object that can be closed early. Otherwise it is released with its last reference."""

    _handle: Handle | None = None
    _why_closed = "is closed"

    def _held(self) -> Handle:
        handle = self._handle
        if handle is None:
            raise InvalidArgumentError(f"the {type(self).__name__.lower()} {self._why_closed}")
        return handle

    def close(self) -> None:
        """What was made from it carries on, and so does any call in progress."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"a {type(self).__name__} cannot be pickled or copied")


class LockedResource(Resource):
    """One that threads use in turns. A forked child finds it closed if another thread was half way through a call."""

    def __init__(self) -> None:
        # Re-entrant, so that a handler of logs or signals cannot hang the thread that it interrupts.
        self._lock = RLock()
        lock_owners.add(self)

    def _recover_from_fork(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
            return
        self._lock = RLock()
        self._why_closed = "was in use by another thread when this process was forked"
        self.close()

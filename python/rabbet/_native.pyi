from collections.abc import Iterable, Mapping
from typing import Any

from ._session import Session

class Failure(Exception):
    """Its arguments are a status and a message."""

def run(
    owner: Session,
    plan: tuple[int, dict[str, tuple[bytes, int, type, Any]], Mapping[str, bytes], list[tuple[Any, Any]], object],
    inputs: dict[str, Any],
    targets: list[tuple[bytes, tuple[int, tuple[int, ...], Any]]],
    outputs: Iterable[str],
    interruptible: bool,
    /,
) -> list[Any]:
    """Binds `inputs` and `targets`, runs without the GIL, takes `outputs`, and unbinds.

    `plan` has the session's address, its inputs, its outputs' encoded names, the makers of arrays, and whatever keeps
    the session alive. No other thread may use that session meanwhile.

    An input is (encoded name, code, array type, dtype). A value of another type, dtype or layout, or of no input, goes
    through `owner._lend_input`, which gives (code, shape, buffer) or raises. A target is an output's name and the same
    three; with None for a buffer, it only asks for the type. For each code, the makers have a pair, and an output
    becomes `first(shape, second, buffer)`.
    """

def take_logs() -> list[tuple[int, bytes]]: ...

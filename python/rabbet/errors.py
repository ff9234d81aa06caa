"""One exception for each status of the C library."""

from typing import ClassVar


class Error(Exception):
    """The base of them all. The message may quote a model or a vendor."""

    status: ClassVar[str]


class InvalidArgumentError(Error, ValueError):
    """An argument breaks a rule, or an object is closed."""

    status = "invalid_argument"


class NotFoundError(Error, LookupError):
    """There is no such file, backend, entry, input or output."""

    status = "not_found"


class UnsupportedError(Error):
    """rabbet or the backend cannot do what was asked."""

    status = "unsupported"


class BackendUnavailableError(Error):
    """A runtime is missing, or cannot be used."""

    status = "backend_unavailable"


class WorkerUnavailableError(Error):
    """The worker cannot be started, or cannot be confined as was demanded."""

    status = "worker_unavailable"


class CorruptDataError(Error):
    """An adapter, a saved state or other data is damaged."""

    status = "corrupt_data"


class CorruptMetadataError(Error):
    """What describes a file is damaged, such as an adapter's config."""

    status = "corrupt_metadata"


class CorruptModelError(Error):
    """The file is damaged, or is no model."""

    status = "corrupt_model"


class TensorMismatchError(Error, ValueError):
    """A tensor is missing, or has the wrong type or shape."""

    status = "tensor_mismatch"


class CompileFailedError(Error):
    """The vendor refused the model."""

    status = "compile_failed"


class CompileCrashedError(Error):
    """The worker crashed. This process is unharmed."""

    status = "compile_crashed"


class CancelledError(Error):
    """The run was cancelled."""

    status = "cancelled"


class TimedOutError(Error):
    """A time limit has passed."""

    status = "timed_out"


class LimitExceededError(Error):
    """A size, a count or the worker's memory is past its limit."""

    status = "limit_exceeded"


class CacheWriteFailedError(Error):
    """The cache could not be written."""

    status = "cache_write_failed"


class CacheUnavailableError(Error):
    """The cache is off, or its folder cannot be used."""

    status = "cache_unavailable"


class RunFailedError(Error):
    """The vendor failed during a run."""

    status = "run_failed"


class OutOfMemoryError(Error, MemoryError):
    """Memory ran out."""

    status = "out_of_memory"


class SystemCallError(Error):
    """The operating system refused a call."""

    status = "system_error"


class StateLostError(Error):
    """A failed run damaged the state. Reset or restore it."""

    status = "state_lost"


class AdapterMismatchError(Error):
    """The adapter does not fit the model."""

    status = "adapter_mismatch"

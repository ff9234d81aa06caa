"""ONNX Runtime's InferenceSession, on a rabbet model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._adapter import Adapter
from ._calls import LOG_WARNING, Path, log
from ._context import default_context
from ._descriptions import Port
from ._model import Model
from ._ort_options import RunOptions, SessionOptions
from ._tensors import Array, TensorLike
from .errors import BackendUnavailableError, InvalidArgumentError, UnsupportedError

_CPU = "CPUExecutionProvider"
_ONNX_TYPES = {"float32": "float", "float64": "double", "float8_e8m0fnu": "float8e8m0", "float4_e2m1fn": "float4e2m1"}
Provider = str | tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(port: Port) -> NodeArg:
    dtype = port.dtype or "undefined"
    return NodeArg(port.name, f"tensor({_ONNX_TYPES.get(dtype, dtype.replace('_', ''))})", list(port.shape or ()))


def get_available_providers() -> list[str]:
    """Those that have a device that works, with the CPU's last."""
    devices = default_context()._probe("onnxruntime").devices
    return [*(name for name in devices if name.endswith("ExecutionProvider") and name != _CPU), _CPU]


def _pair_up(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None) -> dict[str, dict[str, str]]:
    if isinstance(providers, str) or isinstance(options, Mapping) or (options and len(options) != len(providers)):
        raise InvalidArgumentError("providers is a list, and provider_options has an item for each of them")
    paired: dict[str, dict[str, str]] = {}
    for index, provider in enumerate(providers):
        name, own = (provider, {}) if isinstance(provider, str) else provider
        settings = {**own, **(options[index] if options else {})}
        paired.setdefault(name, {key: str(value) for key, value in settings.items()})
    return paired


def _first_available(providers: Sequence[str]) -> str:
    # Looking for devices loads their drivers, which a session on the CPU can do without.
    available = [_CPU] if providers[0] == _CPU else get_available_providers()
    for index, name in enumerate(providers):
        if name in available:
            if index:
                log(LOG_WARNING, f"{name} is used, for lack of {', '.join(providers[:index])}")
            return name
    raise BackendUnavailableError(f"none of {', '.join(providers)} is available; there is {', '.join(available)}")


class InferenceSession:
    """As ONNX Runtime's, with rabbet's cache and sandbox. `lora` adds an adapter, and `model` is the rabbet.Model."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        lora: Adapter | Path | None = None,
        **others: Any,
    ) -> None:
        if others:
            raise UnsupportedError(f"rabbet cannot honour InferenceSession's {', '.join(others)}")
        self._options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(self._options, SessionOptions):
            raise TypeError("sess_options must be a rabbet.SessionOptions")
        asked = _pair_up(providers or [_CPU], provider_options or None)
        provider = _first_available(list(asked))
        self._providers = {name: asked.get(name, {}) for name in (provider, _CPU)}
        options = self._options._translate(
            {f"ep.{provider.lower()}.{key}": value for key, value in asked[provider].items()}
        )
        options |= {"backend": "onnxruntime", "device": "cpu" if provider == _CPU else provider, "lora": lora}
        self.model = Model(path_or_bytes, **options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, TensorLike],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """It carries no state, and any number of threads may be in it at once."""
        if isinstance(output_names, str):
            raise TypeError("output_names is a list of names")
        if output_names and len(output_names) > 1 and len(set(output_names)) < len(output_names):
            names = list(dict.fromkeys(output_names))
            results = self.run(names, input_feed, run_options)
            return [results[names.index(name)] for name in output_names]
        session, idle = self.model._borrow()
        try:
            if run_options is None:
                return session._run(input_feed, output_names or session._usual_outputs, [])
            with run_options._watching(session):
                return session._run(input_feed, output_names or session._usual_outputs, [])
        finally:
            idle.append(session)

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.inputs.values()]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.model.outputs.values()]

    def get_modelmeta(self) -> ModelMetadata:
        own = self.model.metadata
        texts = own.producer, own.graph_name, own.graph_description, own.domain, own.description
        return ModelMetadata(*texts, own.version, dict(own.pairs))

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._providers.items()}

    def get_session_options(self) -> SessionOptions:
        return self._options

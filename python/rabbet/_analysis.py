"""Checking that a runtime agrees with something else, and choosing the fastest that does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_double, c_uint32, pointer
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _abi
from ._abi import decode, library
from ._calls import Handle, Path, call, check_keywords, milliseconds, number_of, options_of, path_of
from ._opening import OpenOptions, Source, open_arguments, portable
from ._session import State, state_struct
from ._tensors import Tensor, tensor_struct
from .errors import InvalidArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack

Tensors = Mapping[str, Tensor]
# One run's inputs, or a pair of those and the outputs that they should give.
Sample = Tensors | tuple[Tensors, Tensors]


class CheckOptions(OpenOptions, total=False):
    """Those of an open, and these. docs/python.md describes each."""

    generate: bool
    seed: int
    atol: float | None
    rtol: float | None
    min_cosine: float | None
    steps: int | None
    run_timeout: float | None
    state: State
    max_length: int | None


class Preprocessing(TypedDict, total=False):
    """How a model takes an image: as (sample - mean) / std, with one value or one for each channel."""

    layout: Literal["nchw", "nhwc"]
    mean: Sequence[float]
    std: Sequence[float]


@dataclass(frozen=True)
class Report:
    """True if it passed."""

    passed: bool
    summary: str
    # What the command prints with --json.
    details: dict[str, Any]

    def __bool__(self) -> bool:
        return self.passed


def _named_tensors(tensors: Tensors, borrowed: list[object]) -> Any:
    structs = {name: pointer(tensor_struct(tensor, borrowed)) for name, tensor in tensors.items()}
    return _abi.array(_abi.NamedTensor, (_abi.NamedTensor(name=name, tensor=item) for name, item in structs.items()))


def _sample_struct(sample: Sample, borrowed: list[object]) -> Any:
    halves = (sample, {}) if isinstance(sample, Mapping) else sample
    inputs, expected = (_named_tensors(half, borrowed) for half in halves)
    return _abi.Sample(inputs=inputs, input_count=len(inputs), expected=expected, expected_count=len(expected))


def _check_struct(samples: Sequence[Sample], options: CheckOptions, borrowed: list[object]) -> Any:
    if isinstance(samples, Mapping):
        raise TypeError("samples is a list, with the inputs of one run in each item")
    state = state_struct(options.get("state", False), options.get("max_length"))
    return _abi.CheckOptions(
        generate=options.get("generate", not samples),
        samples=_abi.array(POINTER(_abi.Sample), (pointer(_sample_struct(sample, borrowed)) for sample in samples)),
        sample_count=len(samples),
        seed=options.get("seed"),
        **{name: _abi.optional(c_double, options.get(name)) for name in ("atol", "rtol", "min_cosine")},
        steps=_abi.optional(c_uint32, _abi.exact(c_uint32, "steps", options.get("steps"))),
        run_timeout_ms=milliseconds(options.get("run_timeout")),
        state=state and pointer(state),
    )


def _preprocessing_struct(given: Preprocessing) -> Any:
    check_keywords(given, Preprocessing)
    mean, std = _abi.array(c_double, given.get("mean", ())), _abi.array(c_double, given.get("std", ()))
    return pointer(
        _abi.Preprocessing(layout=given.get("layout"), mean=mean, mean_count=len(mean), std=std, std_count=len(std))
    )


def _study(function: Any, source: Source, samples: Sequence[Sample], options: CheckOptions, own_options: Any) -> Report:
    import json

    check_keywords(options, CheckOptions)
    # The library would apply the first, which a model that is opened with the same options does not.
    if options.get("adapters"):
        raise InvalidArgumentError("adapters only makes slots; give the one to check as lora")
    borrowed: list[object] = []
    check = _check_struct(samples, options, borrowed)
    handle = Handle(library.rabbet_report_release)
    with open_arguments(source, portable(options)) as arguments:
        call(function, *arguments, byref(check), byref(own_options), handle.out)
    report = _abi.Report.from_address(handle.address)
    return Report(report.passed, decode(report.summary), json.loads(report.json))


def verify(
    source: Source,
    samples: Sequence[Sample] = (),
    *,
    against: str | None = None,
    against_model: Path | None = None,
    locate: bool = False,
    repro_dir: Path | None = None,
    output_map: Mapping[str, str] | None = None,
    preprocessing: Preprocessing | None = None,
    against_preprocessing: Preprocessing | None = None,
    **options: Unpack[CheckOptions],
) -> Report:
    """Compares a model's outputs with those that the samples expect, or else `against` a backend or the reference.

    Without samples, inputs are generated. A disagreement does not raise.
    """
    names = options_of(output_map or {})
    own_options = _abi.VerifyOptions(
        locate=locate,
        repro_dir=path_of(repro_dir),
        against=against,
        against_model=path_of(against_model),
        preprocessing=_preprocessing_struct(preprocessing or {}),
        against_preprocessing=_preprocessing_struct(against_preprocessing or {}),
        output_map=names,
        output_map_count=len(names),
    )
    return _study(library.rabbet_verify, source, samples, options, own_options)


def tune(
    source: Source,
    samples: Sequence[Sample] = (),
    *,
    goal: Literal["latency", "startup"] = "latency",
    budget: float | None = None,
    allow_lower_precision: bool = False,
    allow_fixed_shapes: bool = False,
    store_generated: bool = False,
    **options: Unpack[CheckOptions],
) -> Report:
    """Times the candidates for `budget` seconds, and stores the fastest that agrees.

    Later opens with the same options and no named backend use it.
    """
    own_options = _abi.TuneOptions(
        goal=number_of(goal, ("latency", "startup")),
        budget_ms=milliseconds(budget),
        allow_lower_precision=allow_lower_precision,
        allow_fixed_shapes=allow_fixed_shapes,
        store_generated=store_generated,
    )
    return _study(library.rabbet_tune, source, samples, options, own_options)

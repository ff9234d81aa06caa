"""The C library's structs and functions, as ctypes sees them. A test holds the structs to the headers."""

import ctypes
from collections.abc import Iterable
from ctypes import (
    POINTER,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

from . import _native
from .errors import InvalidArgumentError


def encode(text: str | bytes) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    if not isinstance(data, bytes):
        raise TypeError(f"{text!r} is not a string")
    if b"\0" in data:
        raise InvalidArgumentError(f"{text!r} holds a zero character")
    return data


def decode(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")


class Struct(ctypes.Structure):
    """Fills in `struct_size`, encodes strings, leaves None at its default, and refuses what ctypes would cut short."""

    def __init__(self, **values: Any) -> None:
        if hasattr(self, "struct_size"):
            self.struct_size = ctypes.sizeof(self)
        for name, value in values.items():
            # ctypes takes any name, and for a string takes a number as its address.
            field = self._types[name]
            if value is not None:
                setattr(self, name, encode(value) if field is c_char_p else value)
                if field in _INTEGERS and getattr(self, name) != value:
                    raise InvalidArgumentError(f"{name} cannot be {value!r}")


_INTEGERS = {c_bool, c_int, c_int64, c_size_t, c_uint32, c_uint64}


def struct(c_name: str, /, **fields: Any) -> Any:
    return type(c_name, (Struct,), {"_fields_": list(fields.items()), "_types": fields})


def sized(c_name: str, /, **fields: Any) -> Any:
    return struct(c_name, struct_size=c_uint32, **fields)


def each(field_type: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), field_type)


def array(item_type: Any, items: Iterable[Any]) -> Any:
    values = [exact(item_type, "a size", item) for item in items] if item_type in _INTEGERS else list(items)
    return (item_type * len(values))(*values)


def exact(item_type: Any, name: str, value: Any) -> Any:
    """For an integer outside a struct, which ctypes would cut short."""
    if value is not None and item_type(value).value != value:
        raise InvalidArgumentError(f"{name} cannot be {value!r}")
    return value


def optional(item_type: Any, value: Any) -> Any:
    return None if value is None else ctypes.pointer(item_type(value))


Error = struct("rabbet_error", status=c_int, message=c_char * 2044)
Option = struct("rabbet_option", key=c_char_p, value=c_char_p)
Tensor = sized("rabbet_tensor", dtype=c_int, data=c_void_p, byte_size=c_size_t, rank=c_size_t, shape=POINTER(c_int64))
NamedTensor = struct("rabbet_named_tensor", name=c_char_p, tensor=POINTER(Tensor))
Port = sized(
    "rabbet_port",
    dtype=c_int,
    name=c_char_p,
    rank=c_size_t,
    shape=POINTER(c_int64),
    symbols=POINTER(c_char_p),
    **each(c_size_t, "channel_count channel_axis"),
    scales=POINTER(c_float),
    zero_points=POINTER(c_int32),
    mean_count=c_size_t,
    **each(POINTER(c_float), "mean std"),
    channel_order=c_char_p,
)
Entry = sized(
    "rabbet_entry",
    name=c_char_p,
    inputs=POINTER(POINTER(Port)),
    input_count=c_size_t,
    outputs=POINTER(POINTER(Port)),
    output_count=c_size_t,
)

ContextOptions = sized(
    "rabbet_context_options",
    threads=c_uint32,
    spin=c_bool,
    max_compiles=c_uint32,
    cache_dir=c_char_p,
    cache_max_bytes=c_uint64,
    **each(c_bool, "no_cache prewarm_cache"),
    log_level=c_int,
    **each(c_void_p, "log event user"),
    worker_path=c_char_p,
    runtimes=POINTER(Option),
    runtime_count=c_size_t,
    backend_paths=POINTER(c_char_p),
    backend_path_count=c_size_t,
)
BackendInfo = sized(
    "rabbet_backend_info", **each(c_char_p, "version path"), devices=POINTER(c_char_p), device_count=c_size_t
)

SOURCE_PATH, SOURCE_DESCRIPTOR, SOURCE_BYTES, SOURCE_GRAPH = range(4)
Source = sized(
    "rabbet_source", kind=c_int, path=c_char_p, descriptor=c_int, bytes=c_void_p, byte_size=c_size_t, graph=c_void_p
)
FixedShape = struct("rabbet_fixed_shape", name=c_char_p, rank=c_size_t, shape=POINTER(c_int64))
FixedSize = struct("rabbet_fixed_size", symbol=c_char_p, size=c_int64)
OpenOptions = sized(
    "rabbet_open_options",
    threads=c_uint32,
    **each(c_char_p, "backend device precision entry format"),
    vendor_options=POINTER(Option),
    vendor_option_count=c_size_t,
    shapes=POINTER(FixedShape),
    shape_count=c_size_t,
    **each(c_bool, "no_optimize no_rewrite last_token require_device require_cache retry_compile"),
    sandbox=c_int,
    **each(c_uint64, "compile_timeout_ms compile_memory_bytes compile_output_bytes"),
    adapters=POINTER(c_void_p),
    adapter_count=c_size_t,
    **each(c_char_p, "adapter_slots adapter_map"),
    adapter_scale=POINTER(c_float),
    **each(c_bool, "merge_adapter prewarm"),
    prewarm_inputs=POINTER(NamedTensor),
    prewarm_input_count=c_size_t,
    profile=c_bool,
    watch=POINTER(c_char_p),
    watch_count=c_size_t,
    no_check=c_bool,
    sizes=POINTER(FixedSize),
    size_count=c_size_t,
)
ModelInfo = sized(
    "rabbet_model_info",
    threads=c_uint32,
    id=c_uint64,
    **each(c_char_p, "format entry backend device device_name left_on_cpu precision isolation cache miss_reason"),
    rewrites=POINTER(c_char_p),
    rewrite_count=c_size_t,
    **each(c_bool, "optimized tuned adapter_merged"),
    runtime_load_ns=c_uint64,
    **each(c_char_p, "digest check check_detail"),
)
Metadata = sized(
    "rabbet_metadata",
    **each(c_char_p, "producer domain description graph_name graph_description"),
    version=c_int64,
    pairs=POINTER(Option),
    pair_count=c_size_t,
    has_version=c_bool,
)

CacheEntry = sized(
    "rabbet_cache_entry",
    in_use=c_bool,
    **each(c_char_p, "key source backend device"),
    bytes=c_uint64,
    last_used_ms=c_int64,
    damage=c_char_p,
)
CacheReport = sized(
    "rabbet_cache_report",
    dir=c_char_p,
    **each(c_uint64, "max_bytes total_bytes"),
    entries=POINTER(POINTER(CacheEntry)),
    **each(c_size_t, "entry_count damaged_count removed_count"),
    removed_bytes=c_uint64,
    tuned_count=c_size_t,
)

StatePair = struct("rabbet_state_pair", output=c_char_p, input=c_char_p)
StateOptions = sized(
    "rabbet_state_options", no_find=c_bool, pairs=POINTER(StatePair), pair_count=c_size_t, max_length=c_uint64
)
AdapterOptions = sized("rabbet_adapter_options", config=c_char_p, scale_without_config=c_double)
AdapterInfo = sized("rabbet_adapter_info", format=c_char_p, rank=c_size_t, tensor_count=c_size_t)

Operand = sized("rabbet_operand", dtype=c_int, rank=c_size_t, shape=POINTER(c_int64))
NUMBER_ABSENT, NUMBER_REAL, NUMBER_SIGNED, NUMBER_UNSIGNED = range(4)
Number = struct("rabbet_number", kind=c_int, real=c_double, integer=c_uint64)
Sizes = struct("rabbet_sizes", items=POINTER(c_int64), count=c_size_t)
OperatorOptions = sized(
    "rabbet_operator_options",
    dtype=c_int,
    label=c_char_p,
    **each(POINTER(Operand), "bias scale c recurrent_bias peephole_weight initial_hidden_state initial_cell_state"),
    **each(Sizes, "axes new_shape permutation repetitions starts sizes splits strides dilations window_dimensions"),
    **each(Sizes, "output_sizes padding output_padding beginning_padding ending_padding"),
    **each(Number, "axis groups diagonal steps hidden_size split_count alpha beta epsilon min_value max_value value"),
    scales=c_float * 2,
    **each(c_char_p, "layout filter_layout mode direction output_shape_rounding"),
    activations=c_char_p * 3,
    **each(c_bool, "keep_dimensions exclusive reversed a_transpose b_transpose return_sequence lower reset_before"),
)

Sample = sized(
    "rabbet_sample",
    name=c_char_p,
    inputs=POINTER(NamedTensor),
    input_count=c_size_t,
    expected=POINTER(NamedTensor),
    expected_count=c_size_t,
)
CheckOptions = sized(
    "rabbet_check_options",
    generate=c_bool,
    samples=POINTER(POINTER(Sample)),
    sample_count=c_size_t,
    seed=c_uint64,
    **each(POINTER(c_double), "atol rtol min_cosine"),
    steps=POINTER(c_uint32),
    run_timeout_ms=c_uint64,
    state=POINTER(StateOptions),
)
Preprocessing = sized(
    "rabbet_preprocessing",
    layout=c_char_p,
    mean=POINTER(c_double),
    mean_count=c_size_t,
    std=POINTER(c_double),
    std_count=c_size_t,
)
VerifyOptions = sized(
    "rabbet_verify_options",
    locate=c_bool,
    **each(c_char_p, "repro_dir against against_model"),
    **each(POINTER(Preprocessing), "preprocessing against_preprocessing"),
    output_map=POINTER(Option),
    output_map_count=c_size_t,
)
TuneOptions = sized(
    "rabbet_tune_options",
    goal=c_int,
    **each(c_bool, "allow_lower_precision allow_fixed_shapes store_generated"),
    budget_ms=c_uint64,
)
Report = sized("rabbet_report", passed=c_bool, summary=c_char_p, json=c_char_p)

TEXT_BARE, TEXT_PLAIN, TEXT_KEEP_SPECIAL = 1, 2, 4
Chat = sized("rabbet_chat", **each(c_char_p, "messages variables chat_template"))
GeneratorOptions = sized(
    "rabbet_generator_options", tokenizer=c_void_p, **each(c_char_p, "chat_template variables"), max_length=c_uint64
)
Request = sized(
    "rabbet_request",
    **each(c_char_p, "message text"),
    tokens=POINTER(c_int64),
    token_count=c_size_t,
    max_tokens=c_uint64,
    temperature=POINTER(c_double),
    top_k=POINTER(c_uint64),
    **each(POINTER(c_double), "top_p min_p repeat_penalty"),
    seed=POINTER(c_uint64),
    stop=POINTER(c_char_p),
    stop_count=c_size_t,
    end_tokens=POINTER(c_int64),
    end_token_count=c_size_t,
    keep_special=c_bool,
    **each(c_void_p, "on_text user"),
)
Reply = sized(
    "rabbet_reply",
    finish_reason=c_char_p,
    piece=c_void_p,
    piece_size=c_size_t,
    text=c_void_p,
    text_size=c_size_t,
    tokens=POINTER(c_int64),
    token_count=c_size_t,
    prompt_tokens=POINTER(c_int64),
    **each(c_size_t, "prompt_token_count reused_token_count"),
    **each(c_uint64, "prefill_ns decode_ns"),
)

GdnCall = sized(
    "rabbet_gdn_call",
    **each(c_bool, "decay_per_channel normalize"),
    **each(c_float, "epsilon scale"),
    **each(c_size_t, "batch tokens value_heads key_heads query_heads key_size value_size"),
    **each(c_void_p, "query key value decay beta"),
    **each(c_size_t, "query_stride key_stride value_stride"),
    **each(c_void_p, "state output"),
)

# A lookup in the extension goes on into the libraries that it links. Each call releases the GIL. No function has its
# arguments declared, so a number that is not an int must be wrapped in its type.
library = ctypes.CDLL(_native.__file__)

# The functions that return neither a status, an int nor nothing.
for result_type, names in {
    c_char_p: "rabbet_version rabbet_status_name rabbet_dtype_name rabbet_context_backend_name rabbet_operator_name "
    "rabbet_tokenizer_chat_template",
    c_int64: "rabbet_tokenizer_find",
    c_size_t: "rabbet_dtype_bits rabbet_tokenizer_size",
    c_uint64: "rabbet_session_position",
    c_void_p: "pthreadpool_create",
    POINTER(AdapterInfo): "rabbet_adapter_get_info",
    POINTER(Entry): "rabbet_model_entry",
    POINTER(Metadata): "rabbet_model_get_metadata",
    POINTER(ModelInfo): "rabbet_model_get_info",
    POINTER(NamedTensor): "rabbet_adapter_tensor",
    POINTER(Operand): "rabbet_graph_input rabbet_graph_constant rabbet_graph_apply rabbet_graph_result",
    POINTER(Port): "rabbet_model_inferred_output",
    POINTER(Reply): "rabbet_generator_reply",
    POINTER(StatePair): "rabbet_session_state_pair",
}.items():
    for name in names.split():
        getattr(library, name).restype = result_type

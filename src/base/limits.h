/* Limits on what rabbet accepts, set far above real use. docs/limits.md lists them. */
#ifndef RABBET_BASE_LIMITS_H
#define RABBET_BASE_LIMITS_H

enum {
    /** Inputs of a model; the same for its outputs and its external files. */
    LIMIT_PORTS = 65536,
    LIMIT_ENTRIES = 4096,
    /** Of all the inputs and outputs of an ONNX model, which may share them in the file. */
    LIMIT_SCALES = 1 << 20,
    LIMIT_NAME_BYTES = 4096,
    /** Protobuf's own default, so a deeper model would not load in any runtime. */
    LIMIT_NESTING = 100,
    LIMIT_THREADS = 1024,
    LIMIT_ARTEFACTS = 4096,
    /** A manifest, or one message from the worker. */
    LIMIT_RECORD_BYTES = 64 << 20,
    /** A text to encode, a tokenizer, or another file of JSON that comes with a model. */
    LIMIT_TEXT_BYTES = 256 << 20,
};

#endif

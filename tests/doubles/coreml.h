/* A stand-in for Core ML and the Objective-C runtime under it, and how a test steers it.
 *
 * It is no interpreter. Element i of an output is the length of the output's name, plus element i of each input
 * (repeated if it is shorter; "b" is subtracted), plus 100 times the position of the function. A model with state keeps
 * adding its inputs up. An output without a declared shape has that of the first input. Any misuse aborts.
 */
#ifndef RABBET_TESTS_DOUBLES_COREML_H
#define RABBET_TESTS_DOUBLES_COREML_H

#include <stdbool.h>
#include <stddef.h>

typedef enum backing_manner {
    BACKINGS_USED,
    BACKINGS_IGNORED,
    /** The prediction fails, after it has changed any state. */
    BACKINGS_REFUSED,
    /** The memory is used, under another object. */
    BACKINGS_REWRAPPED,
} backing_manner;

typedef struct coreml_controls {
    /* For the test to set. */
    backing_manner backings;
    /** Results are in column-major order, and float32 whatever the model declares. */
    bool transposes;
    /** It owns up to less memory than its strides reach. */
    bool understates_size;
    /** It is macOS 13: no state, functions, plan or list of devices. */
    bool is_old;
    bool lacks_neural_engine;
    unsigned plan_delay_ms;
    /** A class that is not there, or a selector that fails. */
    const char *broken;
    /** The call with this number, counted from 1, fails. */
    size_t failing_call;

    /* For the test to read. */
    size_t calls;
    size_t live_objects;
    size_t open_pools;
    size_t compiles;
    size_t loads;
    size_t plans;

    long compute_units;
    const void *input_memory;
    const void *output_memory;
    /** Of the last package that was compiled. */
    char package_name[256];
    char loaded_path[4096];
} coreml_controls;

/** The name of the exported coreml_controls. */
#define COREML_CONTROLS "coreml_double"
/** The name of a function that waits for the stand-in's own thread. */
#define COREML_SETTLE "coreml_settle"

#endif

/* Writes those of the conformance suite's models that an NPU could have, into the folder given as the argument. */
#include "rknn/models.h"

#include "base/checked.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LENGTHS                                                                                                        \
    "[[1],[2],[3],[4],[5],[6],[7],[8],[9],[10],[11],[12],[13],[14],[15],[16],[17],[18],[19],[20],[21],[22],[23],[24]," \
    "[25],[26],[27],[28],[29],[30],[31],[32],[33],[300]]"
#define PAIRS "[[1,2],[3,2]]"
#define TRIPLES "[[1,3],[2,3]]"
#define FLOATS(port_name, sizes) \
    { .name = (port_name), .shape = (sizes), .type = "float32" }
#define UNARY(terms, sizes)                                                                         \
    {                                                                                               \
        .input_count = 1, .program = (terms), .tensors = { FLOATS("x", sizes), FLOATS("y", sizes) } \
    }
#define RECURRENT(terms, sizes)                            \
    {                                                      \
        .input_count = 2, .program = (terms), .tensors = { \
            FLOATS("x", sizes),                            \
            FLOATS("state", sizes),                        \
            FLOATS("y", sizes),                            \
            FLOATS("new_state", sizes)                     \
        }                                                  \
    }

static const struct {
    const char *name;
    model_spec spec;
} suite[] = {
    {"increment", UNARY("[1,0,1]", LENGTHS)},
    {"static", UNARY("[1,0,1]", "[4]")},
    {"scalar", UNARY("[1,0,1]", "[]")},
    {"identity", UNARY("[1,0,0]", LENGTHS)},
    {"half",
     {.input_count = 1,
      .program = "[2,0,0]",
      .tensors = {{.name = "x", .shape = LENGTHS}, {.name = "y", .shape = LENGTHS}}}},
    {"twins",
     {.input_count = 1,
      .program = "[1,0,1, 1,0,1]",
      .tensors = {FLOATS("x", "[2]"), FLOATS("y", "[2]"), FLOATS("twin", "[2]")}}},
    {"unused",
     {.input_count = 2,
      .program = "[1,0,1]",
      .tensors = {FLOATS("x", "[3]"), FLOATS("unused", "[1]"), FLOATS("y", "[3]")}}},
    {"pair",
     {.input_count = 2,
      .program = "[1,1,0, -1,1,0]",
      .tensors = {FLOATS("y", TRIPLES), FLOATS("x", TRIPLES), FLOATS("sum", TRIPLES), FLOATS("difference", TRIPLES)}}},
    {"accumulate", RECURRENT("[1,1,0, 1,1,0]", PAIRS)},
    {"accumulate_static", RECURRENT("[1,1,0, 1,1,0]", "[1,2]")},
};

int main(int count, char **arguments) {
    if (count != 2)
        return EXIT_FAILURE;
    mkdir(arguments[1], 0777);
    bool written = chdir(arguments[1]) == 0;
    for (size_t i = 0; written && i < COUNT_OF(suite); i++)
        written = write_model(suite[i].name, &suite[i].spec);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}

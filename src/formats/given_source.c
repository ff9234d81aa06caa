/* Checking a rabbet_source. */
#include "formats/given_source.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"

rabbet_status source_accept(const rabbet_source *given, rabbet_source *out_source, rabbet_error *error) {
    TRY(sized_copy(out_source, sizeof *out_source, given, "rabbet_source", error));
    const struct {
        const char *field;
        bool is_set;
    } kinds[] = {
        [RABBET_SOURCE_PATH] = {"path", out_source->path != NULL},
        [RABBET_SOURCE_DESCRIPTOR] = {"descriptor", out_source->descriptor > 0},
        [RABBET_SOURCE_BYTES] = {"bytes", out_source->bytes != NULL},
        [RABBET_SOURCE_GRAPH] = {"graph", out_source->graph != NULL},
    };
    size_t kind = (size_t)out_source->kind;
    if (kind >= COUNT_OF(kinds))
        return fail(error, RABBET_INVALID_ARGUMENT, "%d is not a kind of source", (int)out_source->kind);
    /* A path may go with any kind, to name it. */
    for (size_t other = RABBET_SOURCE_PATH + 1; other < COUNT_OF(kinds); other++)
        if (other != kind && kinds[other].is_set)
            return fail(error, RABBET_INVALID_ARGUMENT, "the source sets `%s`, but its `kind` is that for `%s`",
                        kinds[other].field, kinds[kind].field);
    /* Zero is a descriptor too. */
    if (!kinds[kind].is_set && kind != RABBET_SOURCE_DESCRIPTOR)
        return fail(error, RABBET_INVALID_ARGUMENT, "the source's %s is NULL", kinds[kind].field);
    return RABBET_OK;
}

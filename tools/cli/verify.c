/* rabbet verify */
#include "cli/command.h"

#include "base/error.h"
#include "cli/data_dir.h"
#include "cli/inputs.h"
#include "cli/state.h"
#include "formats/tensor_file.h"
#include "tensor/compare.h"
#include "tensor/dtype.h"

#include <math.h>
#include <string.h>

static tolerance choose_tolerance(const invocation *call, rabbet_dtype dtype) {
    const char *precision = rabbet_model_get_info(call->model)->precision;
    if (rabbet_dtype_bits(dtype) >= 16 && strcmp(precision, "f32") != 0)
        dtype = strcmp(precision, "f16") == 0 && dtype != RABBET_BFLOAT16 ? RABBET_FLOAT16 : RABBET_BFLOAT16;
    tolerance usual = tolerance_for(dtype);
    const flags *options = &call->options;
    return (tolerance){isnan(options->atol) ? usual.absolute : options->atol,
                       isnan(options->rtol) ? usual.relative : options->rtol};
}

static json_t *check_output(invocation *call, const char *name, rabbet_tensor *expected) {
    const rabbet_tensor *actual = rabbet_session_output(call->session, name);
    tensor_add_missing_batch(expected, &(rabbet_port){.rank = actual->rank, .shape = actual->shape});
    comparison found = tensor_compare(actual, expected, choose_tolerance(call, actual->dtype));
    bool passed = found.same_shape && !found.disagreeing && !(found.cosine < call->options.min_cosine);
    call->disagreement |= !passed;

    table *rows = &call->rows;
    const char *verdict = "agrees";
    if (!found.same_shape) {
        found.max_abs = found.mean_abs = found.rel_l2 = found.cosine = NAN;
        verdict =
            table_text(rows, "DIFFERS: it is %s, not %s", tensor_format(actual).text, tensor_format(expected).text);
    } else if (found.disagreeing) {
        verdict = table_text(rows, "DIFFERS in %zu of %zu values, most at index %zu", found.disagreeing, found.count,
                             found.worst_index);
    } else if (!passed) {
        verdict = "DIFFERS: the cosine is too low";
    }
    table_row(rows, "%s\t%s\t%s\t%s\t%s\t%s", name, table_text(rows, "%.3g", found.max_abs),
              table_text(rows, "%.3g", found.mean_abs), table_text(rows, "%.3g", found.rel_l2),
              table_text(rows, "%.7f", found.cosine), verdict);
    return json_pack("{s:s, s:b, s:o, s:o, s:o, s:o, s:o}", "name", name, "passed", passed, "max_abs",
                     json_measure(found.max_abs), "mean_abs", json_measure(found.mean_abs), "rel_l2",
                     json_measure(found.rel_l2), "cosine", json_measure(found.cosine), "verdict",
                     json_readable(verdict));
}

static rabbet_status read_expected(invocation *call, rabbet_error *error) {
    const port_list *ports = &invocation_ports(call)->outputs;
    const char *dir = call->options.data_dir;
    call->expected = arena_array(&call->options.memory, ports->count, sizeof(rabbet_tensor *));
    if (!call->expected)
        return fail_memory(error);
    TRY(data_dir_read(dir, "output", ports, &call->options.memory, call->expected, error));
    for (size_t i = 0; i < ports->count; i++)
        if (call->expected[i])
            return RABBET_OK;
    return fail(error, RABBET_NOT_FOUND, "'%s' has no expected output, such as output_0.pb or %s.npy", dir,
                ports->count ? ports->ports[0]->name : "NAME");
}

rabbet_status command_verify(invocation *call, rabbet_error *error) {
    TRY(invocation_open(call, false, error));
    TRY(inputs_bind(call, call->options.random, error));
    TRY(read_expected(call, error));
    TRY(rabbet_session_run(call->session, error));
    table_row(&call->rows, "%s", "");
    table_row(&call->rows, "OUTPUT\tMAX ABS\tMEAN ABS\tREL L2\tCOSINE\tVERDICT");
    const port_list *ports = &invocation_ports(call)->outputs;
    json_t *outputs = json_array();
    json_t *unchecked = json_array();
    for (size_t i = 0; i < ports->count; i++) {
        const char *name = ports->ports[i]->name;
        if (call->expected[i]) {
            outputs = json_push(outputs, check_output(call, name, call->expected[i]));
        } else {
            unchecked = json_push(unchecked, json_string(name));
            if (!invocation_output_is_state(call, i))
                say("warning: output '%s' is not checked: the folder has no file for it", name);
        }
    }
    return report_add(
        call, json_pack("{s:b, s:o, s:o}", "passed", !call->disagreement, "outputs", outputs, "unchecked", unchecked),
        error);
}

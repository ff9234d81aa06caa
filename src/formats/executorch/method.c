/* One method of an ExecuTorch program: its delegates and instructions, and what keeps rabbet from running it. */
#include "formats/executorch/pte.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

#include <string.h>
#include <strings.h>

enum {
    METHOD_NAME = 0,
    METHOD_VALUES = 2,
    METHOD_INPUTS = 3,
    METHOD_OUTPUTS = 4,
    METHOD_CHAINS = 5,
    METHOD_OPERATORS = 6,
    METHOD_DELEGATES = 7,
    CHAIN_INSTRUCTIONS = 2,
    OPERATOR_NAME = 0,
    OPERATOR_OVERLOAD = 1
};
enum {
    DELEGATE_ID = 0,
    DELEGATE_DATA = 1,
    DELEGATE_SPECS = 2,
    DATA_IN_SEGMENT = 0,
    DATA_INDEX = 1,
    SPEC_KEY = 0,
    SPEC_VALUE = 1
};
enum {
    INSTRUCTION_TAG = 0,
    INSTRUCTION_BODY = 1,
    CALL_TARGET = 0,
    CALL_ARGUMENTS = 1
};
enum {
    TAG_KERNEL_CALL = 1,
    TAG_DELEGATE_CALL = 2,
    TAG_FREE = 5
};
enum {
    DEVICE_NAME_BYTES = 64
};

/* Only a method's first obstacle is kept. */
#define OBSTRUCT(reader, method, error, ...)                                                              \
    ((method)->obstacle || ((method)->obstacle = arena_format((reader)->memory, __VA_ARGS__)) ? RABBET_OK \
                                                                                              : fail_memory(error))

static rabbet_status read_indices(pte_reader *reader, const pte_method *method, flat_vector numbers,
                                  pte_indices *out_indices, rabbet_error *error) {
    size_t *items = arena_array(reader->memory, numbers.count, sizeof *items);
    if (!items)
        return fail_memory(error);
    for (size_t i = 0; i < numbers.count; i++) {
        items[i] = (size_t)flat_integer_at(numbers, i);
        reader->buffer.damaged |= items[i] >= method->value_count;
    }
    *out_indices = (pte_indices){items, reader->buffer.damaged ? 0 : numbers.count};
    return RABBET_OK;
}

static rabbet_status read_values(pte_reader *reader, flat_vector values, pte_method *method, rabbet_error *error) {
    method->values = arena_array(reader->memory, values.count, sizeof *method->values);
    if (!method->values)
        return fail_memory(error);
    method->value_count = values.count;
    for (size_t i = 0; i < values.count; i++)
        TRY(pte_read_value(reader, flat_table_at(values, i), &method->values[i], error));
    return RABBET_OK;
}

static rabbet_status read_kernels(pte_reader *reader, flat_vector operators, pte_method *method, rabbet_error *error) {
    method->kernels = arena_array(reader->memory, operators.count, sizeof *method->kernels);
    if (!method->kernels)
        return fail_memory(error);
    method->kernel_count = operators.count;
    for (size_t i = 0; i < operators.count; i++) {
        flat_table table = flat_table_at(operators, i);
        const char *overload = flat_string(table, OPERATOR_OVERLOAD);
        method->kernels[i].name =
            arena_format(reader->memory, "%s%s%s", flat_string(table, OPERATOR_NAME), overload[0] ? "." : "", overload);
        if (!method->kernels[i].name)
            return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status read_device(pte_reader *reader, pte_delegate *delegate, rabbet_error *error) {
    delegate->device = delegate->kind->format->device_spec ? "CPU" : "";
    for (size_t i = 0; i < delegate->spec_count; i++) {
        mapping value = delegate->specs[i].bytes;
        if (text_equal(delegate->specs[i].name, delegate->kind->format->device_spec) && value.size)
            delegate->device = arena_format(reader->memory, "%.*s", (int)size_min(value.size, DEVICE_NAME_BYTES),
                                            (const char *)value.bytes);
    }
    return delegate->device ? RABBET_OK : fail_memory(error);
}

static rabbet_status read_delegate(pte_reader *reader, flat_table table, pte_delegate *delegate, rabbet_error *error) {
    delegate->id = flat_string(table, DELEGATE_ID);
    delegate->kind = delegate_kind_named(delegate->id);
    flat_table data = flat_child(table, DELEGATE_DATA);
    size_t index = flat_scalar(data, DATA_INDEX, 4);
    delegate->blob = flat_scalar(data, DATA_IN_SEGMENT, 1) ? pte_segment(reader, index)
                                                           : flat_bytes(flat_table_at(reader->inline_blobs, index), 0);
    flat_vector specs = flat_offsets(table, DELEGATE_SPECS);
    delegate->specs = arena_array(reader->memory, specs.count, sizeof *delegate->specs);
    if (!delegate->specs)
        return fail_memory(error);
    for (size_t i = 0; i < specs.count; i++) {
        flat_table spec = flat_table_at(specs, i);
        delegate->specs[delegate->spec_count++] =
            (named_bytes){flat_string(spec, SPEC_KEY), flat_bytes(spec, SPEC_VALUE)};
    }
    return delegate->kind->format ? read_device(reader, delegate, error) : RABBET_OK;
}

static rabbet_status read_delegates(pte_reader *reader, flat_vector delegates, pte_method *method,
                                    rabbet_error *error) {
    method->delegates = arena_array(reader->memory, delegates.count, sizeof *method->delegates);
    if (!method->delegates)
        return fail_memory(error);
    method->delegate_count = delegates.count;
    for (size_t i = 0; i < delegates.count; i++)
        TRY(read_delegate(reader, flat_table_at(delegates, i), &method->delegates[i], error));
    return RABBET_OK;
}

static rabbet_status add_step(pte_reader *reader, pte_method *method, pte_step step, rabbet_error *error) {
    method->steps = arena_grow(reader->memory, method->steps, method->step_count, sizeof *method->steps);
    if (!method->steps)
        return fail_memory(error);
    method->steps[method->step_count++] = step;
    return RABBET_OK;
}

static rabbet_status add_kernel_call(pte_reader *reader, pte_method *method, pte_kernel *kernel, pte_indices arguments,
                                     rabbet_error *error) {
    kernel->uses++;
    if (strcmp(kernel->name, "aten::copy_") != 0)
        return OBSTRUCT(reader, method, error, "method '%s' calls the kernel %s; rabbet runs only what is in delegates",
                        method->name, kernel->name);
    reader->buffer.damaged |= arguments.count < 2;
    method->has_variables = true;
    return add_step(reader, method, (pte_step){NULL, arguments}, error);
}

static rabbet_status add_delegate_call(pte_reader *reader, pte_method *method, const pte_delegate *delegate,
                                       pte_indices arguments, rabbet_error *error) {
    if (!delegate->kind->format)
        return OBSTRUCT(reader, method, error, "method '%s' calls the delegate %s, which rabbet has no backend for",
                        method->name, delegate->id);
    if (!method->first_call)
        method->first_call = delegate;
    const pte_delegate *first = method->first_call;
    if (first->kind != delegate->kind || strcasecmp(first->device, delegate->device) != 0)
        return OBSTRUCT(reader, method, error,
                        "method '%s' calls both %s on %s and %s on %s; a model has one backend and one device",
                        method->name, first->id, first->device, delegate->id, delegate->device);
    return add_step(reader, method, (pte_step){delegate, arguments}, error);
}

static rabbet_status read_instruction(pte_reader *reader, flat_table table, pte_method *method, rabbet_error *error) {
    uint64_t tag = flat_scalar(table, INSTRUCTION_TAG, 1);
    /* The backend owns the memory of results, so there is nothing to free. */
    if (tag == TAG_FREE)
        return RABBET_OK;
    if (tag != TAG_KERNEL_CALL && tag != TAG_DELEGATE_CALL)
        return OBSTRUCT(reader, method, error, "method '%s' has control flow outside its delegates", method->name);
    flat_table call = flat_child(table, INSTRUCTION_BODY);
    size_t target = flat_scalar(call, CALL_TARGET, 4);
    pte_indices arguments;
    TRY(read_indices(reader, method, flat_numbers(call, CALL_ARGUMENTS, 4), &arguments, error));
    reader->buffer.damaged |= target >= (tag == TAG_KERNEL_CALL ? method->kernel_count : method->delegate_count);
    if (reader->buffer.damaged)
        return RABBET_OK;
    return tag == TAG_KERNEL_CALL ? add_kernel_call(reader, method, &method->kernels[target], arguments, error)
                                  : add_delegate_call(reader, method, &method->delegates[target], arguments, error);
}

static rabbet_status check_usable(pte_reader *reader, pte_method *method, pte_indices used, const char *verb,
                                  rabbet_error *error) {
    for (size_t i = 0; i < used.count; i++) {
        const pte_value *value = &method->values[used.items[i]];
        if (value->unusable)
            return OBSTRUCT(reader, method, error, "method '%s' %s %s%s%s", method->name, verb, value->unusable,
                            value->name[0] ? ": " : "", value->name);
    }
    return RABBET_OK;
}

rabbet_status pte_read_method(pte_reader *reader, flat_table table, pte_method *method, rabbet_error *error) {
    *method = (pte_method){.name = flat_string(table, METHOD_NAME)};
    TRY(read_values(reader, flat_offsets(table, METHOD_VALUES), method, error));
    TRY(read_indices(reader, method, flat_numbers(table, METHOD_INPUTS, 4), &method->inputs, error));
    TRY(read_indices(reader, method, flat_numbers(table, METHOD_OUTPUTS, 4), &method->outputs, error));
    TRY(read_kernels(reader, flat_offsets(table, METHOD_OPERATORS), method, error));
    TRY(read_delegates(reader, flat_offsets(table, METHOD_DELEGATES), method, error));
    flat_vector chains = flat_offsets(table, METHOD_CHAINS);
    for (size_t i = 0; i < chains.count; i++) {
        flat_vector instructions = flat_offsets(flat_table_at(chains, i), CHAIN_INSTRUCTIONS);
        method->instruction_count += instructions.count;
        for (size_t j = 0; j < instructions.count && !reader->buffer.damaged; j++)
            TRY(read_instruction(reader, flat_table_at(instructions, j), method, error));
    }
    TRY(check_usable(reader, method, method->inputs, "takes", error));
    TRY(check_usable(reader, method, method->outputs, "returns", error));
    for (size_t i = 0; i < method->step_count; i++)
        TRY(check_usable(reader, method, method->steps[i].arguments, "uses", error));
    return RABBET_OK;
}

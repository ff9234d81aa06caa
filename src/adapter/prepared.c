/* Models that came with LoRA inputs. */
#include "adapter/fit.h"
#include "adapter/input_names.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/tensor.h"

#include <string.h>

bool input_is_for_adapters(const char *name) {
    return strncmp(name, SLOT_PREFIX, strlen(SLOT_PREFIX)) == 0 || input_name_side(name) != LORA_NEITHER;
}

static int64_t rank_of(const rabbet_port *info, bool rank_first) {
    return info->shape[rank_first ? 0 : info->rank - 1];
}

/* 0 unless all the other axes have a size. */
static int64_t width_of(const rabbet_port *info, bool rank_first) {
    size_t size;
    return shape_byte_size(RABBET_UINT8, info->rank - 1, info->shape + rank_first, &size) ? (int64_t)size : 0;
}

static bool has_layout(const lora_module *module, bool flipped) {
    bool a_first = module->a_rank_first != flipped;
    bool b_first = module->b_rank_first != flipped;
    return rank_of(module->a_input, a_first) == rank_of(module->b_input, b_first) &&
           width_of(module->a_input, a_first) && width_of(module->b_input, b_first);
}

/* An ONNX graph may keep PEFT's layout under the same names. A square layer fits both, and its rank is the smaller
 * size. */
static void size_module(lora_module *module) {
    module->rank = 2;
    module->shape[0] = module->shape[1] = 1;
    if (!module->a_input || !module->b_input || (!has_layout(module, false) && !has_layout(module, true))) {
        module->obstacle = "the model's inputs for it are not an A and a B of one rank";
        return;
    }
    int64_t usual_rank = rank_of(module->a_input, module->a_rank_first);
    bool flipped = !has_layout(module, false) ||
                   (has_layout(module, true) && rank_of(module->a_input, !module->a_rank_first) < usual_rank);
    module->a_rank_first ^= flipped;
    module->b_rank_first ^= flipped;
    module->shape[0] = width_of(module->b_input, module->b_rank_first);
    module->shape[1] = width_of(module->a_input, module->a_rank_first);
}

static rabbet_status add_input(const rabbet_port *info, name_map *by_path, arena *memory, module_table *table,
                               rabbet_error *error) {
    input_name parsed;
    TRY(input_name_parse(info->name, memory, &parsed, error));
    if ((parsed.side != LORA_A && parsed.side != LORA_B) || !parsed.path || info->rank < 2 ||
        info->rank == RABBET_UNKNOWN_RANK)
        return RABBET_OK;
    lora_module *module = name_map_get(by_path, parsed.path);
    if (!module) {
        /* onnxruntime-genai shortens the name of the attention. */
        const char *attention = strstr(parsed.path, ".attn.");
        const char *alias =
            attention ? arena_format(memory, "%.*s.self_%s", (int)(attention - parsed.path), parsed.path, attention + 1)
                      : "";
        module = &table->items[table->count];
        if (!alias || !name_map_put(by_path, memory, parsed.path, module))
            return fail_memory(error);
        *module = (lora_module){.path = parsed.path, .alias = alias, .branch = table->count++};
    }
    *(parsed.side == LORA_A ? &module->a_input : &module->b_input) = info;
    *(parsed.side == LORA_A ? &module->a_rank_first : &module->b_rank_first) = parsed.rank_first;
    return RABBET_OK;
}

rabbet_status prepared_modules(const port_list *ports, arena *memory, module_table *out_table, rabbet_error *error) {
    *out_table = (module_table){.items = arena_array(memory, ports->count, sizeof(lora_module))};
    name_map by_path = {0};
    if (!out_table->items)
        return fail_memory(error);
    for (size_t i = 0; i < ports->count; i++)
        TRY(add_input(ports->ports[i], &by_path, memory, out_table, error));
    for (size_t i = 0; i < out_table->count; i++)
        size_module(&out_table->items[i]);
    return RABBET_OK;
}

/* LiteRT-LM reads no shapes, so its adapters may have none. Then the bytes are all that there is to check. */
static bool is_shapeless_for(const rabbet_tensor *tensor, const rabbet_port *info) {
    size_t size;
    return tensor->rank == 1 && info->rank != RABBET_UNKNOWN_RANK &&
           shape_byte_size(info->dtype, info->rank, info->shape, &size) && size == tensor->byte_size;
}

size_t prepared_input_for(const port_list *ports, const rabbet_named_tensor *named) {
    size_t index = port_list_find(ports, named->name);
    if (index == PORT_NOT_FOUND || !input_is_for_adapters(named->name))
        return PORT_NOT_FOUND;
    const rabbet_port *info = ports->ports[index];
    const rabbet_tensor *tensor = named->tensor;
    bool convertible =
        tensor->dtype == info->dtype || (values_are_floats(tensor->dtype) && values_are_floats(info->dtype));
    return (convertible && port_accepts_shape(info, tensor->rank, tensor->shape)) || is_shapeless_for(tensor, info)
               ? index
               : PORT_NOT_FOUND;
}

static rabbet_status copy_in(fitting *work, size_t index, const rabbet_tensor *source, rabbet_error *error) {
    const rabbet_port *info = work->ports->ports[index];
    bool shaped = port_accepts_shape(info, source->rank, source->shape);
    fitted_input *input = &work->inputs[index];
    TRY(tensor_create(info->dtype, shaped ? source->rank : info->rank, shaped ? source->shape : info->shape,
                      &input->tensor, error));
    lora_side side = input_name_side(info->name);
    input->is_scaled = side == LORA_B;
    work->is_unscalable |= side == LORA_EITHER || !values_are_floats(info->dtype);
    if (!shaped || source->dtype == info->dtype) {
        if (source->byte_size)
            memcpy(input->tensor->data, source->data, source->byte_size);
        return RABBET_OK;
    }
    float *floats = arena_array(&work->scratch, tensor_element_count(source), sizeof *floats);
    if (!floats)
        return fail_memory(error);
    values_read(source, 0, tensor_element_count(source), floats);
    values_write(input->tensor, floats);
    return RABBET_OK;
}

/* The first of the adapter's tensors that no input takes as it is, or NULL. */
static const rabbet_named_tensor *find_stray(const fitting *work) {
    for (size_t i = 0; i < work->adapter->info.tensor_count; i++)
        if (prepared_input_for(work->ports, &work->adapter->tensors[i]) == PORT_NOT_FOUND)
            return &work->adapter->tensors[i];
    return NULL;
}

static rabbet_status refuse_stray(const fitting *work, const rabbet_named_tensor *stray, rabbet_error *error) {
    size_t index = port_list_find(work->ports, stray->name);
    if (index == PORT_NOT_FOUND || !input_is_for_adapters(stray->name))
        return fail(error, RABBET_ADAPTER_MISMATCH, "the model has no LoRA input '%s'", stray->name);
    return fail(error, RABBET_ADAPTER_MISMATCH, "tensor '%s' is %s, but the model expects %s", stray->name,
                tensor_format(stray->tensor).text, port_format(work->ports->ports[index]).text);
}

static void report_zeros(const fitting *work) {
    char names[256] = "";
    size_t count = 0;
    for (size_t i = 0; i < work->ports->count; i++) {
        if (!work->inputs[i].tensor && input_is_for_adapters(work->ports->ports[i]->name)) {
            text_append_item(names, sizeof names, work->ports->ports[i]->name);
            count++;
        }
    }
    if (count && work->sink)
        observer_log(work->sink, RABBET_LOG_WARNING, "'%s' lacks %zu of the model's LoRA inputs, which are zero: %s",
                     work->adapter->name, count, names);
}

/* An adapter that was made for the model goes by name. Any other, such as one of a lower rank, goes by module. */
rabbet_status lora_fit_prepared(fitting *work, rabbet_error *error) {
    const rabbet_adapter *adapter = work->adapter;
    bool by_name = adapter->names_inputs && !adapter->obstacle && adapter->info.tensor_count;
    const rabbet_named_tensor *stray = by_name ? find_stray(work) : NULL;
    if (stray && adapter->unpaired)
        return refuse_stray(work, stray, error);
    if (by_name && !stray) {
        for (size_t i = 0; i < adapter->info.tensor_count; i++)
            TRY(copy_in(work, prepared_input_for(work->ports, &adapter->tensors[i]), adapter->tensors[i].tensor,
                        error));
    } else {
        module_table table;
        TRY(prepared_modules(work->ports, &work->scratch, &table, error));
        TRY(lora_fit_modules(work, &table, error));
    }
    report_zeros(work);
    return RABBET_OK;
}

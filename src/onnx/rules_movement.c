/* Shapes of the operators that move elements. Exporters compute shapes with the same operators, so these rules also
 * follow the contents of short lists of integers. */
#include "onnx/rules.h"

#include "onnx/messages.h"
#include "tensor/dtype.h"

static const onnx_size unknown_item = {ONNX_UNKNOWN_ITEM, NULL};

static bool contents_of(const onnx_value *value, onnx_contents *out_list) {
    int64_t numbers[ONNX_MOST_AXES];
    *out_list = value && value->contents ? *value->contents : (onnx_contents){0};
    if (!value || value->contents)
        return value;
    bool is_constant = onnx_read_integers(value, ONNX_MOST_AXES, numbers, &out_list->count);
    int64_t count = value->shape.rank <= 1 ? onnx_shape_count(&value->shape) : RABBET_DYNAMIC;
    if (count < 0 || count > ONNX_MOST_AXES)
        return false;
    out_list->count = (size_t)count;
    for (size_t i = 0; i < out_list->count; i++)
        out_list->items[i] = is_constant ? (onnx_size){numbers[i], NULL} : unknown_item;
    return true;
}

static void give_contents(onnx_model *model, const onnx_node *node, const onnx_contents *list) {
    onnx_value *output = node->outputs[0];
    if (output && output->shape.rank <= 1 && onnx_shape_count(&output->shape) == (int64_t)list->count &&
        (onnx_dtype(output) == RABBET_INT64 || onnx_dtype(output) == RABBET_INT32))
        output->contents = onnx_checked(model, arena_copy(model->memory, list, sizeof *list));
}

bool onnx_read_list(const onnx_node *node, const char *attribute, size_t input, onnx_contents *out_list) {
    if (onnx_input(node, input))
        return contents_of(node->inputs[input], out_list);
    const int64_t *numbers = onnx_ints(node, attribute, &out_list->count);
    for (size_t i = 0; i < out_list->count && i < ONNX_MOST_AXES; i++)
        out_list->items[i] = (onnx_size){numbers[i], NULL};
    return out_list->count <= ONNX_MOST_AXES;
}

bool onnx_read_axes(const onnx_node *node, int64_t out_axes[ONNX_MOST_AXES], size_t *out_count) {
    onnx_contents list;
    if (!onnx_read_list(node, "axes", 1, &list))
        return false;
    *out_count = list.count;
    for (size_t i = 0; i < list.count; i++)
        if ((out_axes[i] = list.items[i].size) == ONNX_UNKNOWN_ITEM)
            return false;
    return true;
}

static onnx_shape shape_from_list(const onnx_contents *list) {
    onnx_shape shape = {0};
    for (size_t i = 0; i < list->count; i++)
        onnx_shape_append(&shape, list->items[i]);
    return shape;
}

void rule_copy(onnx_model *model, onnx_node *node) {
    onnx_contents list;
    const onnx_value *input = onnx_input(node, 0);
    /* A cast from int64 to int32 would change the "to the end" of a Slice. */
    if (input && (input->contents || input->constant) && contents_of(input, &list) &&
        (onnx_dtype(input) == onnx_dtype(node->outputs[0]) || onnx_dtype(input) == RABBET_INT32))
        give_contents(model, node, &list);
}

static int64_t clamp_index(int64_t index, int64_t size, int64_t lowest, int64_t highest) {
    index = index < 0 ? index + size : index;
    return index < lowest ? lowest : index > highest ? highest : index;
}

void rule_shape(onnx_model *model, onnx_node *node) {
    onnx_shape input = onnx_input_shape(node, 0);
    if (!onnx_shape_has_rank(&input))
        return;
    int64_t rank = (int64_t)input.rank;
    onnx_contents list = {0};
    for (int64_t axis = clamp_index(onnx_int(node, "start", 0), rank, 0, rank);
         axis < clamp_index(onnx_int(node, "end", rank), rank, 0, rank); axis++)
        list.items[list.count++] = (onnx_size){
            input.sizes[axis] == RABBET_DYNAMIC ? ONNX_UNKNOWN_ITEM : input.sizes[axis], input.symbols[axis]};
    onnx_give_shape(node, 0, ONNX_SHAPE((int64_t)list.count));
    give_contents(model, node, &list);
}

/* The size that a Reshape's -1 stands for. Symbols that both shapes have cancel out. */
static onnx_size remaining_size(onnx_shape input, onnx_shape output, size_t free_axis) {
    static const onnx_size one = {1, NULL};
    onnx_shape_set(&output, free_axis, one);
    for (size_t i = 0; onnx_shape_has_rank(&input) && i < input.rank; i++)
        for (size_t j = 0; j < output.rank && input.symbols[i]; j++)
            if (onnx_sizes_equal(onnx_shape_at(&input, i), onnx_shape_at(&output, j))) {
                onnx_shape_set(&input, i, one);
                onnx_shape_set(&output, j, one);
            }
    int64_t whole = onnx_shape_count(&input);
    int64_t given = onnx_shape_count(&output);
    return whole >= 0 && given > 0 ? (onnx_size){whole / given, NULL} : ONNX_UNKNOWN_SIZE;
}

void rule_reshape(onnx_model *model, onnx_node *node) {
    onnx_shape input = onnx_input_shape(node, 0);
    onnx_contents list;
    if (!onnx_read_list(node, "shape", 1, &list))
        return;
    onnx_shape shape = shape_from_list(&list);
    for (size_t axis = 0; axis < list.count; axis++)
        if (list.items[axis].size == 0 && !onnx_int(node, "allowzero", 0))
            onnx_shape_set(&shape, axis, onnx_shape_at(&input, axis));
    for (size_t axis = 0; axis < list.count; axis++)
        if (list.items[axis].size == -1)
            onnx_shape_set(&shape, axis, remaining_size(input, shape, axis));
    onnx_give_shape(node, 0, shape);
    rule_copy(model, node);
}

static onnx_size product_of(const onnx_shape *shape, size_t first, size_t end) {
    onnx_shape part = onnx_shape_of(end - first, shape->sizes + first);
    return end - first == 1 ? onnx_shape_at(shape, first) : (onnx_size){onnx_shape_count(&part), NULL};
}

void rule_flatten(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape input = onnx_input_shape(node, 0);
    if (!onnx_shape_has_rank(&input))
        return;
    size_t axis = (size_t)clamp_index(onnx_int(node, "axis", 1), (int64_t)input.rank, 0, (int64_t)input.rank);
    onnx_shape shape = {0};
    onnx_shape_append(&shape, product_of(&input, 0, axis));
    onnx_shape_append(&shape, product_of(&input, axis, input.rank));
    onnx_give_shape(node, 0, shape);
}

static bool has_axis(const int64_t *axes, size_t count, const onnx_shape *shape, size_t axis) {
    for (size_t i = 0; i < count; i++)
        if (onnx_shape_axis(shape, axes[i]) == axis)
            return true;
    return false;
}

void rule_squeeze(onnx_model *model, onnx_node *node) {
    onnx_shape input = onnx_input_shape(node, 0);
    int64_t axes[ONNX_MOST_AXES];
    size_t count;
    if (!onnx_shape_has_rank(&input) || !onnx_read_axes(node, axes, &count) ||
        (!count && (onnx_input(node, 1) || onnx_shape_count(&input) == RABBET_DYNAMIC)))
        return;
    onnx_shape shape = {0};
    for (size_t axis = 0; axis < input.rank; axis++)
        if (count ? !has_axis(axes, count, &input, axis) : input.sizes[axis] != 1)
            onnx_shape_append(&shape, onnx_shape_at(&input, axis));
    onnx_give_shape(node, 0, shape);
    rule_copy(model, node);
}

void rule_unsqueeze(onnx_model *model, onnx_node *node) {
    onnx_shape input = onnx_input_shape(node, 0);
    int64_t axes[ONNX_MOST_AXES];
    size_t count;
    if (!onnx_shape_has_rank(&input) || !onnx_read_axes(node, axes, &count))
        return;
    onnx_shape shape = onnx_shape_of(input.rank + count, NULL);
    for (size_t axis = 0, taken = 0; onnx_shape_has_rank(&shape) && axis < shape.rank; axis++)
        onnx_shape_set(&shape, axis,
                       has_axis(axes, count, &shape, axis) ? (onnx_size){1, NULL} : onnx_shape_at(&input, taken++));
    onnx_give_shape(node, 0, shape);
    rule_copy(model, node);
}

void rule_transpose(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape input = onnx_input_shape(node, 0);
    size_t count;
    const int64_t *order = onnx_ints(node, "perm", &count);
    onnx_shape shape = onnx_shape_of(count ? count : input.rank, NULL);
    for (size_t axis = 0; onnx_shape_has_rank(&shape) && axis < shape.rank; axis++)
        onnx_shape_set(&shape, axis, onnx_shape_at(&input, count ? (size_t)order[axis] : shape.rank - 1 - axis));
    onnx_give_shape(node, 0, shape);
}

void rule_concat(onnx_model *model, onnx_node *node) {
    onnx_shape shape = ONNX_UNKNOWN_SHAPE;
    for (size_t i = 0; i < node->input_count && !onnx_shape_has_rank(&shape); i++)
        shape = onnx_input_shape(node, i);
    size_t joined = onnx_shape_axis(&shape, onnx_int(node, "axis", 0));
    int64_t total = 0;
    onnx_contents all = {0};
    for (size_t i = 0; joined != SIZE_MAX && i < node->input_count; i++) {
        onnx_shape part = onnx_input_shape(node, i);
        int64_t size = onnx_shape_at(&part, joined).size;
        if (total < 0 || size < 0 || __builtin_add_overflow(total, size, &total))
            total = RABBET_DYNAMIC;
        for (size_t axis = 0; axis < shape.rank; axis++)
            if (shape.sizes[axis] == RABBET_DYNAMIC && (!shape.symbols[axis] || onnx_shape_at(&part, axis).size >= 0))
                onnx_shape_set(&shape, axis, onnx_shape_at(&part, axis));
        onnx_contents list;
        if (shape.rank == 1 && contents_of(node->inputs[i], &list))
            for (size_t j = 0; j < list.count && all.count < ONNX_MOST_AXES; j++)
                all.items[all.count++] = list.items[j];
    }
    onnx_shape_set(&shape, joined, (onnx_size){total, NULL});
    onnx_give_shape(node, 0, joined == SIZE_MAX ? ONNX_UNKNOWN_SHAPE : shape);
    give_contents(model, node, &all);
}

void rule_split(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape shape = onnx_input_shape(node, 0);
    size_t axis = onnx_shape_axis(&shape, onnx_int(node, "axis", 0));
    int64_t whole = onnx_shape_at(&shape, axis).size;
    int64_t parts = (int64_t)node->output_count;
    onnx_contents sizes;
    bool is_known = onnx_read_list(node, "split", 1, &sizes);
    for (size_t i = 0; i < node->output_count; i++) {
        onnx_size size = is_known && i < sizes.count ? sizes.items[i] : ONNX_UNKNOWN_SIZE;
        if (is_known && !sizes.count && whole >= 0 && whole % parts == 0)
            size.size = whole / parts;
        onnx_shape_set(&shape, axis, size);
        onnx_give_shape(node, i, shape);
    }
}

/* Sets `start` to the first index that is taken, and returns how many are. */
static int64_t slice_length(int64_t size, int64_t *start, int64_t end, int64_t step) {
    if (size < 0 || *start == ONNX_UNKNOWN_ITEM || end == ONNX_UNKNOWN_ITEM || step == ONNX_UNKNOWN_ITEM || !step)
        return RABBET_DYNAMIC;
    /* Going backwards, ONNX Runtime takes the highest integer for "to the beginning", and the standard does not. */
    if (step < 0 && end >= INT32_MAX)
        return RABBET_DYNAMIC;
    *start = clamp_index(*start, size, 0, step > 0 ? size : size - 1);
    end = step > 0 ? clamp_index(end, size, 0, size) : clamp_index(end, size, -1, size - 1);
    int64_t span = step > 0 ? end - *start : *start - end;
    return span > 0 && size ? (span - 1) / (step > 0 ? step : -step) + 1 : 0;
}

void rule_slice(onnx_model *model, onnx_node *node) {
    onnx_shape shape = onnx_input_shape(node, 0);
    onnx_contents starts;
    onnx_contents ends;
    onnx_contents axes;
    onnx_contents steps;
    if (!onnx_read_list(node, "starts", 1, &starts) || !onnx_read_list(node, "ends", 2, &ends) ||
        !onnx_read_list(node, "axes", 3, &axes) || !onnx_read_list(node, "steps", 4, &steps) ||
        ends.count != starts.count)
        return;
    int64_t start = 0;
    int64_t step = 1;
    for (size_t i = 0; i < starts.count; i++) {
        size_t axis = onnx_shape_axis(&shape, i < axes.count ? axes.items[i].size : (int64_t)i);
        if (axis == SIZE_MAX)
            return;
        /* PyTorch starts "from the beginning" at the lowest integer, which in any other list stands for unknown. */
        start =
            starts.items[i].size + (starts.items[i].size == ONNX_UNKNOWN_ITEM && onnx_constant(onnx_input(node, 1)));
        step = i < steps.count ? steps.items[i].size : 1;
        onnx_shape_set(&shape, axis,
                       (onnx_size){slice_length(shape.sizes[axis], &start, ends.items[i].size, step), NULL});
    }
    onnx_give_shape(node, 0, shape);
    onnx_contents whole;
    onnx_contents part = {0};
    if (shape.rank != 1 || starts.count != 1 || !contents_of(node->inputs[0], &whole))
        return;
    for (; (int64_t)part.count < shape.sizes[0]; part.count++)
        part.items[part.count] = whole.items[start + (int64_t)part.count * step];
    give_contents(model, node, &part);
}

void rule_gather(onnx_model *model, onnx_node *node) {
    onnx_shape data = onnx_input_shape(node, 0);
    onnx_shape indices = onnx_input_shape(node, 1);
    bool is_blocked = node->domain[0];
    size_t gathered = onnx_shape_axis(&data, onnx_int(node, is_blocked ? "gather_axis" : "axis", 0));
    if (gathered == SIZE_MAX || !onnx_shape_has_rank(&indices))
        return;
    /* A byte of a quantised table holds several elements. */
    if (is_blocked && onnx_dtype(node->inputs[0]) == RABBET_UINT8) {
        int64_t bits = onnx_int(node, "bits", 4);
        int64_t bytes = data.sizes[data.rank - 1];
        onnx_shape_set(&data, data.rank - 1,
                       (onnx_size){bits > 0 && bytes >= 0 && bytes <= INT32_MAX ? bytes * 8 / bits : -1, NULL});
    }
    onnx_shape shape = {0};
    for (size_t axis = 0; axis < data.rank; axis++)
        for (size_t i = 0; i < (axis == gathered ? indices.rank : 1); i++)
            onnx_shape_append(&shape, axis == gathered ? onnx_shape_at(&indices, i) : onnx_shape_at(&data, axis));
    onnx_give_shape(node, 0, shape);
    onnx_contents whole;
    onnx_contents part;
    if (data.rank != 1 || !contents_of(node->inputs[0], &whole) || !contents_of(node->inputs[1], &part))
        return;
    for (size_t i = 0; i < part.count; i++) {
        size_t index = onnx_shape_axis(&(onnx_shape){.rank = whole.count}, part.items[i].size);
        part.items[i] = index == SIZE_MAX ? unknown_item : whole.items[index];
    }
    give_contents(model, node, &part);
}

void rule_gather_nd(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape data = onnx_input_shape(node, 0);
    onnx_shape shape = onnx_input_shape(node, 1);
    int64_t depth = onnx_shape_at(&shape, shape.rank - 1).size;
    uint64_t batch_axes = (uint64_t)onnx_int(node, "batch_dims", 0);
    if (!onnx_shape_has_rank(&data) || depth < 0 || batch_axes > ONNX_MOST_AXES)
        return;
    shape.rank--;
    for (size_t axis = batch_axes + (size_t)depth; axis < data.rank; axis++)
        onnx_shape_append(&shape, onnx_shape_at(&data, axis));
    onnx_give_shape(node, 0, shape);
}

void rule_expand(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape input = onnx_input_shape(node, 0);
    onnx_contents list;
    if (!onnx_read_list(node, "shape", 1, &list))
        return;
    onnx_shape wanted = shape_from_list(&list);
    onnx_shape shape;
    if (onnx_shape_broadcast(&input, &wanted, &shape))
        onnx_give_shape(node, 0, shape);
}

void rule_pad(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape shape = onnx_input_shape(node, 0);
    int64_t pads[2 * ONNX_MOST_AXES];
    size_t count;
    if (!onnx_shape_has_rank(&shape) || onnx_input(node, 3) ||
        !onnx_read_integers(onnx_input(node, 1), 2 * shape.rank, pads, &count) || count != 2 * shape.rank)
        return;
    for (size_t axis = 0; axis < shape.rank; axis++) {
        int64_t size = shape.sizes[axis];
        if (size < 0 || __builtin_add_overflow(size, pads[axis], &size) ||
            __builtin_add_overflow(size, pads[shape.rank + axis], &size))
            size = RABBET_DYNAMIC;
        if (pads[axis] || pads[shape.rank + axis])
            onnx_shape_set(&shape, axis, (onnx_size){size, NULL});
    }
    onnx_give_shape(node, 0, shape);
}

void rule_constant_of_shape(onnx_model *model, onnx_node *node) {
    (void)model;
    const Onnx__Attribute *fill = onnx_attribute_message(node, "value");
    onnx_contents list;
    if (fill && fill->t && node->outputs[0])
        node->outputs[0]->type.dtype = dtype_from_onnx(fill->t->data_type);
    if (onnx_read_list(node, "shape", 0, &list))
        onnx_give_shape(node, 0, shape_from_list(&list));
}

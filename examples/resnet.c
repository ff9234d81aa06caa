/* Builds ResNet-18 from the weights of timm/resnet18.a1_in1k, and classifies one image.
 *
 *     resnet model.safetensors IMAGE LOGITS [SAVED.onnx]
 *
 * IMAGE holds 3 x 224 x 224 raw floats, and LOGITS gets 1,000.
 */
#include "rabbet/rabbet.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct network {
    rabbet_graph *graph;
    /* The safetensors file: its JSON header, and the bytes after that. */
    json_t *header;
    char *data;
    size_t data_size;
} network;

static rabbet_error error;

static void check(rabbet_status status) {
    if (status != RABBET_OK) {
        fprintf(stderr, "resnet: %s\n", error.message);
        exit(1);
    }
}

typedef struct name {
    char text[64];
} name;

static name join(const char *prefix, const char *part) {
    name joined;
    snprintf(joined.text, sizeof joined.text, "%s%s", prefix, part);
    return joined;
}

static void require(bool condition, const char *problem, const char *subject) {
    if (!condition) {
        fprintf(stderr, "resnet: %s %s\n", problem, subject);
        exit(1);
    }
}

static void read_weights(network *net, const char *path) {
    FILE *file = fopen(path, "rb");
    uint64_t header_size = 0;
    require(file && fread(&header_size, sizeof header_size, 1, file) == 1, "cannot read", path);
    net->header = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL);
    require(net->header && fseek(file, 0, SEEK_END) == 0 && (uint64_t)ftell(file) - 8 > header_size, "no weights in",
            path);
    net->data_size = (size_t)ftell(file) - 8 - header_size;
    net->data = malloc(net->data_size);
    require(net->data && fseek(file, 8 + (long)header_size, SEEK_SET) == 0 &&
                fread(net->data, net->data_size, 1, file) == 1 && fclose(file) == 0,
            "cannot read", path);
}

static const rabbet_operand *weight(const network *net, const char *layer, const char *part) {
    name key = join(layer, part);
    const json_t *sizes;
    json_int_t start;
    json_int_t end;
    int64_t shape[4];
    require(json_unpack(net->header, "{s:{s:o, s:[II]}}", key.text, "shape", &sizes, "data_offsets", &start, &end) ==
                    0 &&
                json_array_size(sizes) <= 4 && start >= 0 && start <= end && (size_t)end <= net->data_size,
            "the file lacks", key.text);
    for (size_t axis = 0; axis < json_array_size(sizes); axis++)
        shape[axis] = json_integer_value(json_array_get(sizes, axis));
    rabbet_tensor tensor = {sizeof tensor,         RABBET_FLOAT32,         net->data + start,
                            (size_t)(end - start), json_array_size(sizes), shape};
    return rabbet_graph_borrow_constant(net->graph, &tensor);
}

static const rabbet_operand *convolve(const network *net, const rabbet_operand *x, const char *conv, const char *norm,
                                      int64_t stride) {
    const rabbet_operand *filter = weight(net, conv, ".weight");
    int64_t pad = filter->shape[2] / 2;
    x = rabbet_graph_conv2d(net->graph, x, filter,
                            RABBET_OPTIONS(.label = conv, .strides = RABBET_SIZES(stride, stride),
                                           .padding = RABBET_SIZES(pad, pad, pad, pad)));
    return rabbet_graph_batch_normalization(
        net->graph, x, weight(net, norm, ".running_mean"), weight(net, norm, ".running_var"),
        RABBET_OPTIONS(.label = norm, .scale = weight(net, norm, ".weight"), .bias = weight(net, norm, ".bias")));
}

static const rabbet_operand *residual_block(const network *net, const rabbet_operand *x, const char *block,
                                            int64_t stride) {
    const rabbet_operand *y = convolve(net, x, join(block, "conv1").text, join(block, "bn1").text, stride);
    y = convolve(net, rabbet_graph_relu(net->graph, y, NULL), join(block, "conv2").text, join(block, "bn2").text, 1);
    if (stride > 1)
        x = convolve(net, x, join(block, "downsample.0").text, join(block, "downsample.1").text, stride);
    return rabbet_graph_relu(net->graph, rabbet_graph_add(net->graph, y, x, NULL), NULL);
}

static void describe(const network *net) {
    rabbet_graph *graph = net->graph;
    const rabbet_operand *x = rabbet_graph_input(graph, "image", RABBET_FLOAT32, RABBET_SIZES(1, 3, 224, 224));
    x = rabbet_graph_relu(graph, convolve(net, x, "conv1", "bn1", 2), NULL);
    x = rabbet_graph_max_pool2d(graph, x,
                                RABBET_OPTIONS(.window_dimensions = RABBET_SIZES(3, 3), .strides = RABBET_SIZES(2, 2),
                                               .padding = RABBET_SIZES(1, 1, 1, 1)));
    for (int i = 0; i < 8; i++) {
        char block[32];
        snprintf(block, sizeof block, "layer%d.%d.", 1 + i / 2, i % 2);
        x = residual_block(net, x, block, i >= 2 && i % 2 == 0 ? 2 : 1);
    }
    x = rabbet_graph_average_pool2d(graph, x, NULL);
    x = rabbet_graph_reshape(graph, x, RABBET_OPTIONS(.new_shape = RABBET_SIZES(1, x->shape[1])));
    x = rabbet_graph_gemm(graph, x, weight(net, "fc", ".weight"),
                          RABBET_OPTIONS(.c = weight(net, "fc", ".bias"), .b_transpose = true));
    rabbet_graph_output(graph, "logits", x);
}

static void transfer(const char *path, const char *mode, void *bytes, size_t size) {
    FILE *file = fopen(path, mode);
    require(file && (mode[0] == 'r' ? fread(bytes, size, 1, file) : fwrite(bytes, size, 1, file)) == 1 &&
                fclose(file) == 0,
            mode[0] == 'r' ? "cannot read an image from" : "cannot write", path);
}

int main(int argc, char **argv) {
    static float pixels[3 * 224 * 224];
    static network net;
    static rabbet_context *context;
    static rabbet_model *model;
    static rabbet_session *session;
    if (argc != 4 && argc != 5) {
        fputs("usage: resnet model.safetensors IMAGE LOGITS [SAVED.onnx]\n", stderr);
        return 2;
    }
    read_weights(&net, argv[1]);
    check(rabbet_graph_create(&net.graph, &error));
    describe(&net);
    if (argc == 5)
        check(rabbet_graph_save(net.graph, argv[4], &error));
    rabbet_context_options settings = {.struct_size = sizeof settings, .log = rabbet_log_to_stderr};
    check(rabbet_context_create(&settings, &context, &error));
    check(rabbet_model_open_graph(context, net.graph, NULL, &model, &error));
    rabbet_graph_release(net.graph);
    json_decref(net.header);
    free(net.data);

    transfer(argv[2], "rb", pixels, sizeof pixels);
    rabbet_tensor image = {sizeof image, RABBET_FLOAT32, pixels, sizeof pixels, 4, (int64_t[]){1, 3, 224, 224}};
    check(rabbet_session_create(model, &session, &error));
    check(rabbet_session_set_input(session, "image", &image, &error));
    check(rabbet_session_run(session, &error));
    const rabbet_tensor *logits = rabbet_session_output(session, "logits");
    transfer(argv[3], "wb", logits->data, logits->byte_size);
    printf("It ran on %s; the cache had a %s.\n", rabbet_model_get_info(model)->backend,
           rabbet_model_get_info(model)->cache);
    rabbet_session_release(session);
    rabbet_model_release(model);
    rabbet_context_release(context);
    return 0;
}

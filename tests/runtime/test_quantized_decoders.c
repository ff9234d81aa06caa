/* Whole int4 decoders on rabbet's operators. ./dev test also runs this under qemu, on ONNX Runtime for aarch64. */
#include "base/text.h"
#include "kernels/matmul/matmul.h"
#include "support/arrays.h"
#include "support/decoders.h"

#include <math.h>

/* The logits are those of float arithmetic. Rounding the activations moves them by about a hundredth. */
static void expect_exact_logits(fixture *test, const char *name) {
    static const int64_t steps[] = {30, 1, 1, 2, 5, 1, 31};
    char path[4096];
    const char *folder = shared_folder(name);
    const rabbet_tensor *ids = read_array("%s/input_ids.npy", folder);
    const rabbet_tensor *exact = read_array("%s/exact_logits.npy", folder);
    if (!matmul_is_fast())
        skip_because("this CPU leaves products to the vendor");
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    test->options.backend = "onnxruntime";
    test->options.sandbox = RABBET_SANDBOX_OFF;
    expect_ok(open_path(test, path));
    expect(text_in_list("packed_products", model_info(test)->rewrites));
    expect(text_in_list("attention", model_info(test)->rewrites));
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
    int64_t *tokens = ids->data;
    const float *expected = exact->data;
    for (size_t i = 0; i < COUNT_OF(steps); tokens += steps[i++]) {
        expect_ok(
            set_input(test, "input_ids", VIEW(RABBET_INT64, tokens, (size_t)steps[i] * sizeof *tokens, 1, steps[i])));
        expect_ok(run(test));
        const rabbet_tensor *logits = output(test, "logits");
        double distance = 0;
        double size = 0;
        for (size_t j = 0; j < logits->byte_size / sizeof(float); j++, expected++) {
            distance = hypot(distance, ((const float *)logits->data)[j] - *expected);
            size = hypot(size, *expected);
        }
        expect_that(distance < 0.03 * size, "run %zu is off by %g", i, distance / size);
    }
    expect(expected == (const float *)exact->data + exact->byte_size / sizeof(float));
}

TEST(test_qwen3_keeps_its_logits) {
    expect_exact_logits(test, "decoders/qwen3-int4");
}

TEST(test_gemma3_keeps_its_logits) {
    expect_exact_logits(test, "decoders/gemma3-window");
}

/* Driving a small exported decoder. Only programs that link the internal library can use this. */
#include "support/decoders.h"

#include "files/npy.h"
#include "platform/folder.h"
#include "tensor/compare.h"

#include <unistd.h>

enum {
    TOKENS,
    LOGITS,
    ENCODER_STATES,
    ENCODER_MASK,
    FILE_COUNT
};
static const char *const names[FILE_COUNT] = {"input_ids", "logits", "encoder_hidden_states", "encoder_attention_mask"};
static rabbet_tensor *tensors[FILE_COUNT];

void open_decoder(fixture *test, const char *folder, const char *file, uint64_t max_length) {
    path_buffer path;
    expect_ok(path_format(&path, &test->error, "%s/%s", folder, file));
    expect_ok(open_path(test, path.text));
    rabbet_state_options options = {.struct_size = sizeof options, .max_length = max_length};
    expect_ok(rabbet_session_keep_state(test->session, &options, &test->error));
    for (size_t i = 0; i < FILE_COUNT; i++) {
        mapping bytes;
        rabbet_tensor_release(tensors[i]);
        tensors[i] = NULL;
        expect_ok(path_format(&path, &test->error, "%s/%s.npy", folder, names[i]));
        if (i > LOGITS && access(path.text, F_OK) != 0)
            continue;
        expect_ok(file_map_path(path.text, &bytes, &test->error));
        expect_ok(npy_read(bytes, &tensors[i], &test->error));
        file_unmap(&bytes);
        if (i > LOGITS)
            expect_ok(set_input(test, names[i], tensors[i]));
    }
}

const char *shared_folder(const char *name) {
    static path_buffer path;
    const char *data = getenv("RABBET_TEST_DATA");
    expect(path_format(&path, NULL, "%s/%s", data ? data : TEST_SOURCES "/../../shared/data", name) == RABBET_OK);
    if (access(path.text, F_OK) == 0)
        return path.text;
    expect_that(!getenv("CI"), "CI needs %s", path.text);
    skip_because("the shared test data is absent; set RABBET_TEST_DATA");
}

int64_t token_count(void) {
    return tensors[TOKENS]->shape[1];
}

rabbet_status feed(fixture *test, int64_t start, int64_t count) {
    int64_t *ids = (int64_t *)tensors[TOKENS]->data + start;
    expect_ok(set_input(test, "input_ids", VIEW(RABBET_INT64, ids, (size_t)count * sizeof *ids, 1, count)));
    return run(test);
}

void expect_logits(fixture *test, int64_t first_row, int64_t start, int64_t count) {
    int64_t words = tensors[LOGITS]->shape[2];
    const rabbet_tensor *logits = output(test, "logits");
    expect(logits && logits->byte_size >= (size_t)((first_row + count) * words) * sizeof(float));
    comparison found = tensor_compare(
        VIEW(RABBET_FLOAT32, (float *)logits->data + first_row * words, 0, count, words),
        VIEW(RABBET_FLOAT32, (float *)tensors[LOGITS]->data + start * words, 0, count, words), (tolerance){0});
    expect_that(found.rel_l2 <= 2e-4, "the logits from position %d are off by %g", (int)start, found.rel_l2);
}

void expect_decodes(fixture *test, int64_t start, int64_t step) {
    for (int64_t count; start < token_count(); start += count) {
        count = step < token_count() - start ? step : token_count() - start;
        expect_ok(feed(test, start, count));
        expect_logits(test, 0, start, count);
        assert_int_equal(rabbet_session_position(test->session), start + count);
    }
}

/* What makes another cache entry, and what does not. */
#include "platform/file.h"
#include "platform/folder.h"
#include "support/files.h"
#include "support/host.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void expect_new_entry(fixture *test, const char *path) {
    assert_string_equal(cache_outcome(test, path), "miss");
    assert_string_equal(cache_outcome(test, path), "hit");
}

TEST(test_key_follows_the_models_bytes_and_not_its_name) {
    copy_file("models/increment.onnx", "model.onnx");
    expect_new_entry(test, "model.onnx");
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "hit");
    copy_file("models/decrement.onnx", "model.onnx");
    expect_new_entry(test, "model.onnx");
}

TEST(test_key_follows_external_weights) {
    copy_file("models/external/model.onnx", "model.onnx");
    copy_file("models/external/weights.bin", "weights.bin");
    expect_new_entry(test, "model.onnx");
    flip_byte("weights.bin", 2000);
    expect_new_entry(test, "model.onnx");
}

static bool is_settled(const char *path) {
    file_stamp stamp;
    int file = open(path, O_RDONLY);
    expect(file_get_stamp(file, path, &stamp, NULL) == RABBET_OK);
    close(file);
    return file_stamp_is_settled(&stamp);
}

TEST(test_settled_file_is_hashed_once_until_it_changes_even_with_its_time_set_back) {
    struct stat before;
    copy_file("models/increment.onnx", "model.onnx");
    wait_until(is_settled("model.onnx"));
    expect_new_entry(test, "model.onnx");
    assert_int_equal(test->event_counts[RABBET_STAGE_HASH], 0);
    expect(stat("model.onnx", &before) == 0);
    copy_file("models/decrement.onnx", "model.onnx");
    expect(utimensat(AT_FDCWD, "model.onnx", (struct timespec[]){before.st_atim, before.st_mtim}, 0) == 0);
    expect_new_entry(test, "model.onnx");
}

/* Only the first store to a page moves the file's times, and in /dev/shm not even that. */
static void expect_mapped_edits_are_seen(fixture *test, const char *folder) {
    path_buffer model;
    path_buffer weights;
    expect_ok(path_format(&model, &test->error, "%s/model.onnx", folder));
    expect_ok(path_format(&weights, &test->error, "%s/weights.bin", folder));
    copy_file("models/external/model.onnx", model.text);
    copy_file("models/external/weights.bin", weights.text);
    int file = open(weights.text, O_RDWR);
    volatile uint8_t *bytes = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    expect(bytes != MAP_FAILED && close(file) == 0);
    for (int round = 0; round < 3; round++) {
        bytes[2000]++;
        wait_until(is_settled(weights.text));
        expect_new_entry(test, model.text);
    }
    munmap((void *)bytes, 4096);
}

TEST(test_key_follows_weights_that_are_edited_through_a_shared_mapping) {
    expect_mapped_edits_are_seen(test, ".");
}

TEST(test_key_follows_such_weights_in_shared_memory_too) {
    char folder[] = "/dev/shm/rabbet-test-XXXXXX";
    if (!mkdtemp(folder))
        skip_because("there is no /dev/shm to write to");
    expect_mapped_edits_are_seen(test, folder);
    remove_tree(folder);
}

TEST(test_stamp_of_a_file_system_without_a_ctime_proves_nothing) {
    const int64_t long_ago_ns = INT64_C(1520598896000000000);
    expect(!file_stamp_is_settled(&(file_stamp){.modified_ns = long_ago_ns, .changed_ns = long_ago_ns}));
    expect(file_stamp_is_settled(&(file_stamp){.modified_ns = 0, .changed_ns = long_ago_ns}));
    expect(file_stamp_is_settled(&(file_stamp){.modified_ns = long_ago_ns + 1, .changed_ns = long_ago_ns + 1}));
}

TEST(test_key_follows_each_option_that_changes_the_artefact) {
    const rabbet_open_options variants[] = {
        {0},
        {.device = "npu"},
        {.precision = "f16"},
        {.no_optimize = true},
        {.no_rewrite = true},
        {.vendor_options = &(rabbet_option){"key", "1"}, .vendor_option_count = 1},
        {.vendor_options = &(rabbet_option){"key", "2"}, .vendor_option_count = 1},
        {.shapes = &(rabbet_fixed_shape){"x", 1, (int64_t[]){1}}, .shape_count = 1},
        {.shapes = &(rabbet_fixed_shape){"x", 1, (int64_t[]){2}}, .shape_count = 1},
        {.backend = "onnxruntime"},
    };
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        test->options = variants[i];
        test->options.struct_size = sizeof test->options;
        test->options.backend = variants[i].backend ? variants[i].backend : "double";
        expect_new_entry(test, "models/increment.onnx");
    }
}

TEST(test_key_ignores_threads_limits_and_the_order_of_options) {
    set_vendor_option(test, "a", "1");
    set_vendor_option(test, "b", "2");
    expect_new_entry(test, "models/increment.onnx");
    test->options.vendor_option_count = 0;
    set_vendor_option(test, "b", "2");
    set_vendor_option(test, "a", "1");
    test->options.threads = 1;
    test->options.prewarm = true;
    test->options.compile_timeout_ms = PATIENCE_MS;
    test->options.compile_memory_bytes = 1 << 30;
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "hit");
}

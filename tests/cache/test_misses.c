/* A miss says why. */
#include "compile/miss.h"
#include "support/files.h"
#include "support/suite.h"

static const char *miss_reason(fixture *test) {
    test->options.sandbox = RABBET_SANDBOX_OFF;
    test->context_options.log_level = RABBET_LOG_INFO;
    assert_string_equal(cache_outcome(test, "model.onnx"), "miss");
    const char *reason = model_info(test)->miss_reason;
    expect(!reason || logged(test, reason));
    return reason ? reason : "none";
}

TEST(test_miss_of_a_known_source_has_a_reason) {
    copy_file("models/increment.onnx", "model.onnx");
    assert_string_equal(miss_reason(test), "none");
    flip_byte(only_path("cache/entries/*/artefact.bin").text, 0);
    assert_string_equal(miss_reason(test), "entry damaged");
    remove_tree(only_path("cache/entries/*").text);
    assert_string_equal(miss_reason(test), "entry removed");
    test->options.no_optimize = true;
    assert_string_equal(miss_reason(test), "options differ");
    test->options.no_optimize = false;
    copy_file("models/decrement.onnx", "model.onnx");
    assert_string_equal(miss_reason(test), "model changed");
    assert_string_equal(cache_outcome(test, "model.onnx"), "hit");
    expect(!model_info(test)->miss_reason);
}

TEST(test_entry_of_an_unknown_format_version_is_a_miss_and_not_damage) {
    copy_file("models/increment.onnx", "model.onnx");
    miss_reason(test);
    test_path manifest = only_path("cache/entries/*/manifest.json");
    rabbet_source content = read_file(manifest.text);
    *(char *)memchr(content.bytes, '1', content.byte_size) = '9';
    write_file(manifest.text, content.bytes, content.byte_size);
    assert_string_equal(miss_reason(test), "rabbet changed");
    expect(!logged(test, "warning"));
    assert_string_equal(cache_outcome(test, "model.onnx"), "hit");
}

static json_t *make_recipe(const char *vendor, const char *build, const char *cpu, int version) {
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:i}", "format", "onnx", "backend", vendor, "build", build,
                     "device", "cpu", "device_kind", "cpu", "device_build", "", "cpu", cpu, "version", version);
}

static const model_source source = {.path = "/model.onnx", .content = {"1"}};

static const char *explain(json_t *recipe) {
    const char *reason = miss_explain("cache", &source, recipe, &(digest){"new"});
    json_decref(recipe);
    return reason ? reason : "none";
}

TEST(test_reason_comes_from_the_nearest_earlier_entry_and_not_the_latest) {
    json_auto_t *first = make_recipe("one", "1.0", "avx2", 1);
    json_auto_t *second = make_recipe("two", "7.0", "avx2", 1);
    miss_note_entry("cache", &source, first, &(digest){"first"});
    miss_note_entry("cache", &source, second, &(digest){"second"});
    assert_string_equal(explain(make_recipe("one", "1.1", "avx2", 1)), "runtime changed");
    assert_string_equal(explain(make_recipe("one", "1.0", "avx512", 1)), "machine changed");
    assert_string_equal(explain(make_recipe("one", "1.0", "avx2", 2)), "rabbet changed");
    assert_string_equal(explain(make_recipe("three", "3.0", "avx2", 1)), "options differ");
}

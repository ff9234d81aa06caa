/* The cache when it is damaged, contended, read-only or absent. */
#include "support/files.h"
#include "support/host.h"
#include "support/tensors.h"

#include <ftw.h>
#include <sys/stat.h>

static const char model[] = "models/increment.onnx";

static void flip(const char *path) {
    flip_byte(path, 100);
}

static void cut(const char *path) {
    expect(truncate(path, 50) == 0);
}

static void replace_with_link(const char *path) {
    expect(rename(path, "moved") == 0 && symlink(absolute_path("moved").text, path) == 0);
}

TEST(test_damaged_entry_is_recompiled) {
    static const char *const files[] = {"cache/entries/*/artefact.bin", "cache/entries/*/manifest.json"};
    void (*const damages[])(const char *) = {flip, cut, remove_tree, replace_with_link};
    expect_ok(open_path(test, model));
    for (size_t file = 0; file < COUNT_OF(files); file++) {
        for (size_t damage = 0; damage < COUNT_OF(damages); damage++) {
            damages[damage](only_path(files[file]).text);
            assert_string_equal(cache_outcome(test, model), "miss");
            expect(logged(test, "warning: the cache entry") && logged(test, "damaged"));
            assert_string_equal(cache_outcome(test, model), "hit");
        }
    }
}

TEST(test_entry_under_anothers_key_is_recompiled) {
    expect_ok(open_path(test, model));
    test_path entry = only_path("cache/entries/*");
    remove_tree(entry.text);
    expect_ok(open_path(test, "models/static.onnx"));
    expect(rename(only_path("cache/entries/*").text, entry.text) == 0);
    assert_string_equal(cache_outcome(test, model), "miss");
}

TEST(test_damaged_note_costs_only_time) {
    expect_ok(open_path(test, model));
    cut(only_path("cache/notes/files-*").text);
    assert_string_equal(cache_outcome(test, model), "hit");
}

TEST(test_concurrent_opens_compile_once) {
    rabbet_source source = {.struct_size = sizeof source, .path = model};
    rabbet_job *jobs[4];
    set_vendor_option(test, "fault", "dawdle");
    /* Separate contexts share nothing but the folder, like separate processes. */
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        expect_ok(rabbet_job_start(context_of(test), &source, &test->options, &jobs[i], &test->error));
        release_context(test);
    }
    size_t hits = 0;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        test->job = jobs[i];
        expect_ok(rabbet_job_wait(test->job, &test->model, &test->error));
        hits += strcmp(model_info(test)->cache, "hit") == 0;
        release_model(test);
    }
    assert_int_equal(test->event_counts[RABBET_STAGE_COMPILE], 1);
    assert_int_equal(hits, COUNT_OF(jobs) - 1);
}

TEST(test_moved_read_only_cache_hits_for_a_copy_of_the_model) {
    obey_permissions();
    test->options.backend = "onnxruntime";
    expect_ok(open_path(test, model));
    release_context(test);
    expect(rename("cache", "shipped") == 0);
    protect_tree("shipped");
    copy_file(model, "copy.onnx");
    test->context_options.cache_dir = "shipped";
    test->context_options.worker_path = "absent-worker";
    assert_string_equal(cache_outcome(test, "copy.onnx"), "hit");
    assert_string_equal(test->log, "");
    expect_increments();
}

TEST(test_unwritable_cache_costs_only_time_unless_it_is_required) {
    obey_permissions();
    expect(mkdir("cache", 0500) == 0);
    assert_string_equal(cache_outcome(test, model), "off");
    expect(logged(test, "will not be cached") && strchr(test->log, '\n')[1] == '\0');
    assert_string_not_equal(model_info(test)->isolation, "none");
    expect_increments();
    assert_int_equal(count_paths("tmp/*"), 0);
    test->options.require_cache = true;
    expect_failure(open_path(test, model), RABBET_CACHE_UNAVAILABLE, "cache");
}

static void expect_one_warning(fixture *test, const char *phrase) {
    assert_string_equal(cache_outcome(test, model), "off");
    expect_increments();
    const char *warning = strstr(test->log, "will not be cached");
    expect_that(warning && strstr(warning, phrase) && !strstr(warning + 1, "will not be cached"), "%s", test->log);
    expect_that(strchr(test->log, '\n')[1] == '\0' || logged(test, "falls back"), "%s", test->log);
    release_context(test);
}

TEST(test_impossible_folder_or_no_home_costs_one_warning) {
    static char too_long[4050];
    memset(too_long, 'x', sizeof too_long - 1);
    too_long[0] = '/';
    test->options.sandbox = RABBET_SANDBOX_OFF;
    write_file("file", "", 0);
    test->context_options.cache_dir = "file/cache";
    expect_one_warning(test, "Not a directory");
    test->context_options.cache_dir = too_long;
    expect_one_warning(test, "longer than");
    test->context_options.cache_dir = NULL;
    unsetenv("HOME");
    expect_one_warning(test, "set HOME");
}

TEST(test_open_that_tries_several_recipes_warns_of_the_cache_once) {
    write_file("cache", "", 0);
    hide_vendors(test);
    set_vendor_option(test, "fault", "refuse");
    set_vendor_option(test, "stage", "optimize");
    expect_one_warning(test, "Not a directory");
}

TEST(test_folder_is_private_and_one_that_others_can_write_is_not_used) {
    static const char *const folders[] = {"cache", "cache/entries", "cache/notes"};
    static const mode_t modes[] = {0770, 01703};
    struct stat facts;
    test->options.sandbox = RABBET_SANDBOX_OFF;
    mode_t mask = umask(0);
    expect_ok(open_path(test, model));
    umask(mask);
    expect(stat("cache", &facts) == 0 && (facts.st_mode & 0777) == 0700);
    for (size_t i = 0; i < COUNT_OF(folders) * COUNT_OF(modes); i++) {
        expect(chmod(folders[i / COUNT_OF(modes)], modes[i % COUNT_OF(modes)]) == 0);
        expect_one_warning(test, "not trusted");
        expect_failure(rabbet_cache_purge(context_of(test), NULL, &test->error), RABBET_CACHE_UNAVAILABLE, "trusted");
        expect(chmod(folders[i / COUNT_OF(modes)], 0755) == 0);
    }
    assert_string_equal(cache_outcome(test, model), "hit");
}

TEST(test_another_users_folder_is_not_used) {
    if (mkdir("cache", 0755) != 0 || chown("cache", geteuid() + 1, (gid_t)-1) != 0)
        skip_because("only root can give a folder away");
    expect_one_warning(test, "not trusted");
    assert_int_equal(count_paths("cache/*"), 0);
}

TEST(test_entry_that_others_can_write_is_recompiled) {
    static const char *const paths[] = {"cache/entries/*", "cache/entries/*/*.json", "cache/entries/*/*.bin"};
    test->options.sandbox = RABBET_SANDBOX_OFF;
    expect_ok(open_path(test, model));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        expect(chmod(only_path(paths[i]).text, 0757) == 0);
        assert_string_equal(cache_outcome(test, model), "miss");
        expect(logged(test, "other users can write"));
    }
}

TEST(test_failure_to_publish_does_not_compile_twice) {
    expect(mkdir("cache", 0700) == 0);
    write_file("cache/entries", "", 0);
    assert_string_equal(cache_outcome(test, model), "off");
    assert_int_equal(test->event_counts[RABBET_STAGE_COMPILE], 1);
    assert_int_equal(count_paths("cache/staging/*"), 0);
    test->options.require_cache = true;
    expect_failure(open_path(test, model), RABBET_CACHE_WRITE_FAILED, "entries");
}

TEST(test_cache_that_is_off_is_not_touched) {
    test->context_options.no_cache = true;
    assert_string_equal(cache_outcome(test, model), "off");
    assert_int_equal(count_paths("cache") + count_paths("tmp/*"), 0);
}

TEST(test_default_cache_is_in_the_users_folder_unless_a_variable_names_one) {
    test->context_options.cache_dir = NULL;
    expect_ok(open_path(test, model));
    assert_int_equal(count_paths("home/.cache/rabbet/entries/*"), 1);
    release_context(test);
    setenv("RABBET_CACHE_DIR", "named", 1);
    expect_ok(open_path(test, model));
    assert_int_equal(count_paths("named/entries/*"), 1);
}

static int expect_private(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)kind;
    expect_that(place->level == 0 || !(facts->st_mode & 077), "others can read %s", path);
    return 0;
}

TEST(test_nothing_in_a_folder_that_others_can_read_is_readable_to_them) {
    mode_t mask = umask(0);
    expect(mkdir("cache", 0755) == 0);
    copy_file("models/increment.onnx", "model.onnx");
    expect(chmod("model.onnx", 0600) == 0);
    test->options.backend = "onnxruntime";
    assert_string_equal(cache_outcome(test, "model.onnx"), "miss");
    rabbet_source bytes = read_file("models/decrement.onnx");
    expect_ok(open_source(test, &bytes));
    umask(mask);
    expect(nftw("cache", expect_private, 8, FTW_PHYS) == 0);
}

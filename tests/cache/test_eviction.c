/* The size limit, the calls that manage the cache, and prewarming. */
#include "cache/eviction.h"
#include "cache/notes.h"
#include "cache/sweep.h"
#include "cache/users.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

static rabbet_cache_report *report;

/* Frees the last report, and gives the place for the next. */
static rabbet_cache_report **next_report(void) {
    rabbet_cache_report_release(report);
    report = NULL;
    return &report;
}

/* The report's models, by what they add. */
static const char *reported(void) {
    static char digits[16];
    for (size_t i = 0; i < report->entry_count; i++)
        digits[i] = strrchr(report->entries[i]->source, '/')[-1];
    digits[report->entry_count] = '\0';
    return digits;
}

static const char *listed(fixture *test) {
    expect_ok(rabbet_cache_list(context_of(test), next_report(), &test->error));
    return reported();
}

static void use(fixture *test, const char *digits) {
    test->options.sandbox = RABBET_SANDBOX_OFF;
    for (; *digits; digits++) {
        unsigned addend = (unsigned)(*digits - '0');
        if (!count_paths(adder_path(addend).text))
            write_adder(addend);
        expect_ok(open_path(test, adder_path(addend).text));
    }
    release_model(test);
}

static rabbet_model *hold(fixture *test, unsigned addend) {
    rabbet_model *model;
    expect_ok(rabbet_model_open(context_of(test), adder_path(addend).text, &test->options, &model, &test->error));
    return model;
}

static void make_room_for(fixture *test, uint64_t count) {
    use(test, "1");
    listed(test);
    release_context(test);
    test->context_options.cache_max_bytes = count * report->total_bytes;
}

TEST(test_storing_evicts_the_least_recently_used) {
    make_room_for(test, 3);
    use(test, "2314");
    assert_string_equal(listed(test), "413");
    assert_int_equal(report->total_bytes, report->max_bytes);
    assert_int_equal(count_leftovers(), 0);
}

TEST(test_entry_in_use_outlasts_the_limit_and_its_release_counts_as_a_use) {
    make_room_for(test, 2);
    rabbet_model *held = hold(test, 1);
    use(test, "234");
    assert_string_equal(listed(test), "41");
    expect(!report->entries[0]->in_use && report->entries[1]->in_use);
    rabbet_model_release(held);
    use(test, "5");
    assert_string_equal(listed(test), "51");
}

TEST(test_limit_is_the_options_else_the_variables_else_ten_gibibytes) {
    static const struct {
        const char *variable;
        uint64_t option;
        uint64_t expected;
    } cases[] = {{"", 0, UINT64_C(10) << 30}, {"1.5 GiB", 0, 3 << 29}, {"2k", 0, 2048}, {"0", 0, 1}, {"2k", 7, 7}};
    setenv("RABBET_CACHE_MAX_SIZE", "lots", 1);
    expect_failure(rabbet_context_create(NULL, &test->context, &test->error), RABBET_INVALID_ARGUMENT, "'lots'");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("RABBET_CACHE_MAX_SIZE", cases[i].variable, 1);
        test->context_options.cache_max_bytes = cases[i].option;
        listed(test);
        assert_int_equal(report->max_bytes, cases[i].expected);
        release_context(test);
    }
    unsetenv("RABBET_CACHE_MAX_SIZE");
}

TEST(test_prune_goes_down_to_a_size_and_purge_to_what_is_in_use) {
    use(test, "1");
    rabbet_model *held = hold(test, 1);
    use(test, "2345");
    expect_ok(rabbet_cache_prune(test->context, 0, next_report(), &test->error));
    assert_string_equal(reported(), "54321");
    uint64_t each = report->entries[0]->bytes;
    expect_ok(rabbet_cache_prune(test->context, 3 * each, next_report(), &test->error));
    assert_string_equal(reported(), "541");
    expect(report->removed_count == 2 && report->removed_bytes == 2 * each && report->total_bytes == 3 * each);
    expect_ok(rabbet_cache_purge(test->context, next_report(), &test->error));
    assert_string_equal(reported(), "1");
    expect(report->entries[0]->in_use && count_paths("cache/notes/*") == 0);
    rabbet_model_release(held);
    expect_ok(rabbet_cache_purge(test->context, NULL, &test->error));
    assert_int_equal(count_paths("cache/*/*"), 0);
}

TEST(test_verify_finds_damage_that_list_does_not_and_neither_is_a_use) {
    use(test, "1");
    flip_byte(only_path("cache/entries/*/artefact.bin").text, 7);
    listed(test);
    int64_t used_ms = report->entries[0]->last_used_ms;
    expect(report->damaged_count == 0 && llabs(used_ms / 1000 - time(NULL)) < 60);
    usleep(2000);
    expect_ok(rabbet_cache_verify(test->context, next_report(), &test->error));
    expect(report->damaged_count == 1 && strstr(report->entries[0]->damage, "artefact.bin"));
    assert_string_equal(listed(test), "1");
    assert_int_equal(report->entries[0]->last_used_ms, used_ms);
}

TEST(test_calls_need_a_cache_and_make_none) {
    expect_ok(rabbet_cache_purge(context_of(test), next_report(), &test->error));
    expect(report->entry_count == 0 && count_paths("cache") == 0);
    expect_failure(rabbet_cache_list(test->context, NULL, &test->error), RABBET_INVALID_ARGUMENT, "NULL");
    expect_failure(rabbet_cache_prune(NULL, 0, NULL, &test->error), RABBET_INVALID_ARGUMENT, "NULL");
    release_context(test);
    test->context_options.no_cache = true;
    expect_failure(rabbet_cache_purge(context_of(test), NULL, &test->error), RABBET_CACHE_UNAVAILABLE, "turned off");
}

TEST(test_entry_that_cannot_be_removed_is_an_error) {
    obey_permissions();
    use(test, "1");
    protect_tree("cache");
    expect_failure(rabbet_cache_purge(test->context, NULL, &test->error), RABBET_CACHE_WRITE_FAILED, "cannot remove");
    assert_string_equal(listed(test), "1");
}

TEST(test_entry_that_cannot_be_opened_does_not_count_as_removed) {
    cache_stock stock;
    struct rlimit usual;
    use(test, "1");
    expect_ok(stock_take("cache", &stock, &test->error));
    expect(getrlimit(RLIMIT_NOFILE, &usual) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}) == 0);
    rabbet_status status = stock_trim(&stock, 0, &test->error);
    expect(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    uint64_t left = stock.total_bytes;
    stock_free(&stock);
    expect_failure(status, RABBET_CACHE_UNAVAILABLE, "open files");
    expect(left > 0);
}

static void write_note(const char *name) {
    json_auto_t *content = json_pack("[s]", name);
    note_write("cache", "test", name, content);
}

TEST(test_notes_alone_do_not_grow_without_bound_and_those_that_are_read_stay) {
    write_note("read");
    write_note("unread");
    /* It is sparse, so it takes no room. */
    expect(truncate("cache/notes/test-unread" CACHE_NOTE_SUFFIX, CACHE_NOTES_MAX_BYTES) == 0);
    json_decref(note_read("cache", "test", "read"));
    for (int i = 0; i < 2000 && count_paths("cache/notes/test-unread" CACHE_NOTE_SUFFIX); i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        write_note(name);
    }
    expect(count_paths("cache/notes/test-unread" CACHE_NOTE_SUFFIX) == 0 &&
           count_paths("cache/notes/test-read" CACHE_NOTE_SUFFIX) == 1);
}

TEST(test_purge_takes_a_damaged_note_and_leaves_the_users_empty_file) {
    write_note("damaged");
    flip_byte(only_path("cache/notes/*").text, 0);
    write_file("cache/notes/agenda.json", "", 0);
    expect_ok(rabbet_cache_purge(context_of(test), NULL, &test->error));
    assert_string_equal(only_path("cache/notes/*").text, "cache/notes/agenda.json");
}

/* Whether its last page is in memory, if need be after asking the system to drop it. */
static bool is_resident(const char *path, bool drop) {
    int file = open(path, O_RDONLY);
    off_t page = sysconf(_SC_PAGESIZE);
    off_t offset = (lseek(file, 0, SEEK_END) - 1) / page * page;
    expect(file >= 0 && (!drop || posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0));
    void *bytes = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, offset);
    unsigned char resident = 0;
    expect(bytes != MAP_FAILED && mincore(bytes, 1, &resident) == 0 && munmap(bytes, 1) == 0 && close(file) == 0);
    return resident & 1;
}

TEST(test_prewarming_reads_the_most_recently_used_entry_and_only_when_asked) {
    test_path files[2];
    set_vendor_option(test, "fault", "large_file");
    use(test, "121");
    listed(test);
    release_context(test);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        snprintf(files[i].text, sizeof files[i].text, "cache/entries/%s/large", report->entries[i]->key);
        if (is_resident(files[i].text, true))
            skip_because("this file system keeps its files in memory");
    }
    context_of(test);
    release_context(test);
    assert_int_equal(test->event_counts[RABBET_STAGE_PREWARM], 0);
    test->context_options.prewarm_cache = true;
    context_of(test);
    wait_until(test->event_counts[RABBET_STAGE_PREWARM]);
    expect(is_resident(files[0].text, false) && !is_resident(files[1].text, false));
}

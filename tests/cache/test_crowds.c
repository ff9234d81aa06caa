/* Many processes on one cache at once. */
#include "cache/users.h"

enum {
    EXIT_HIT = 10,
    EXIT_COMPILED,
    RACERS = 16,
    USERS = 8,
    MODELS = 48,
    ROOM = 3,
    /** Enough for the users to open more models between them than may be kept. */
    LEAST_ROUNDS = 12
};

static int gate[2];

static int race(fixture *test, unsigned addend) {
    char byte;
    close(gate[1]);
    child_needs(read(gate[0], &byte, 1) == 0);
    child_use(test, addend);
    return test->event_counts[RABBET_STAGE_COMPILE] ? EXIT_COMPILED : EXIT_HIT;
}

TEST(test_sixteen_processes_compile_once) {
    pid_t children[RACERS];
    size_t compiles = 0;
    size_t hits = 0;
    write_adder(1);
    set_vendor_option(test, "fault", "dawdle");
    expect(pipe(gate) == 0);
    for (size_t i = 0; i < RACERS; i++)
        children[i] = start_child(test, race, 1);
    expect(close(gate[0]) == 0 && close(gate[1]) == 0);
    for (size_t i = 0; i < RACERS; i++) {
        int code = exit_code_of(children[i]);
        compiles += code == EXIT_COMPILED;
        hits += code == EXIT_HIT;
    }
    assert_int_equal(compiles, 1);
    assert_int_equal(hits, RACERS - 1);
    assert_int_equal(count_leftovers(), 0);
}

static bool lists_in_use(const rabbet_cache_report *report, unsigned addend) {
    for (size_t i = 0; i < report->entry_count; i++)
        if (strstr(report->entries[i]->source, adder_path(addend).text))
            return report->entries[i]->in_use;
    return false;
}

typedef rabbet_status cache_call(fixture *test, rabbet_cache_report **out_report);

static rabbet_status manage_at_random(fixture *test, rabbet_cache_report **out_report) {
    uint64_t choice = random_next(test) % 16;
    return choice == 0  ? rabbet_cache_purge(test->context, out_report, &test->error)
           : choice < 8 ? rabbet_cache_prune(test->context, 0, out_report, &test->error)
                        : rabbet_cache_verify(test->context, out_report, &test->error);
}

static rabbet_status only_list(fixture *test, rabbet_cache_report **out_report) {
    return rabbet_cache_list(test->context, out_report, &test->error);
}

static cache_call *between_runs;

static void look_while_holding(fixture *test, unsigned addend) {
    rabbet_cache_report *report;
    child_needs(between_runs(test, &report) == RABBET_OK);
    child_needs(report->damaged_count == 0 && lists_in_use(report, addend));
    /* Each process holds one model, and one more entry while it checks that. */
    child_needs(report->entry_count <= ROOM + 2 * USERS);
    rabbet_cache_report_release(report);
}

static int use_and_look(fixture *test, unsigned number) {
    test->random_state = number;
    /* Without a worker a round is much quicker, so more of them overlap. */
    test->options.sandbox = number % 4 ? RABBET_SANDBOX_OFF : RABBET_SANDBOX_BEST;
    uint64_t end_ns = clock_ns() + (is_full_run() && between_runs != only_list ? 60000 * NS_PER_MS : 0);
    for (unsigned round = 0; round < LEAST_ROUNDS || clock_ns() < end_ns; round++) {
        /* Half of the opens are of a few models, so that there are hits to race with. */
        unsigned addend = (unsigned)(random_next(test) % (random_next(test) % 2 ? MODELS : ROOM));
        child_use(test, addend);
        look_while_holding(test, addend);
        child_needs(session_adds(test, (float)addend));
    }
    release_model(test);
    return EXIT_SUCCESS;
}

static int use_once(fixture *test, unsigned addend) {
    child_use(test, addend);
    return EXIT_SUCCESS;
}

static uint64_t total_bytes(fixture *test) {
    rabbet_cache_report *report;
    expect_ok(rabbet_cache_list(context_of(test), &report, &test->error));
    uint64_t total = report->total_bytes;
    rabbet_cache_report_release(report);
    release_context(test);
    return total;
}

static void crowd_with_room_for_three_entries(fixture *test, cache_call *call) {
    pid_t children[USERS];
    size_t failures = 0;
    between_runs = call;
    test->options.backend = "onnxruntime";
    test->context_options.threads = 1;
    for (unsigned addend = 0; addend <= MODELS; addend++)
        write_adder(addend);
    assert_int_equal(exit_code_of(start_child(test, use_once, 0)), 0);
    test->context_options.cache_max_bytes = ROOM * total_bytes(test) + 100;
    for (unsigned i = 0; i < USERS; i++)
        children[i] = start_child(test, use_and_look, i);
    for (size_t i = 0; i < USERS; i++)
        failures += exit_code_of(children[i]) != 0;
    assert_int_equal(failures, 0);
    assert_int_equal(count_leftovers(), 0);
    assert_int_equal(exit_code_of(start_child(test, use_once, MODELS)), 0);
    expect(total_bytes(test) <= test->context_options.cache_max_bytes);
}

TEST(test_eight_processes_open_run_prune_and_purge) {
    crowd_with_room_for_three_entries(test, manage_at_random);
}

TEST(test_eight_processes_that_never_prune_keep_the_limit_throughout) {
    crowd_with_room_for_three_entries(test, only_list);
}

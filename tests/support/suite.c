/* Runs the declared tests under cmocka. */
#include "support/suite.h"

enum {
    MOST_TESTS = 128,
    EXIT_ALL_SKIPPED = 77
};

static struct CMUnitTest tests[MOST_TESTS];
static test_body *bodies[MOST_TESTS];
static size_t test_count;
static size_t skipped_count;
static fixture current;

static int set_up(void **state) {
    (void)state;
    fixture_begin(&current);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    fixture_end(&current);
    return 0;
}

static void run_body(void **state) {
    test_body **body = *state;
    (*body)(&current);
}

void suite_add(const char *name, test_body *body) {
    if (test_count == MOST_TESTS)
        abort();
    bodies[test_count] = body;
    tests[test_count] = (struct CMUnitTest){name, run_body, set_up, tear_down, &bodies[test_count]};
    test_count++;
}

void suite_fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

void skip_because(const char *reason) {
    print_message("Skipped: %s.\n", reason);
    skipped_count++;
    skip();
    abort();
}

void expect_status_at(const char *file, int line, const rabbet_error *error, rabbet_status status,
                      rabbet_status expected, const char *phrase) {
    if (status != expected || (status != RABBET_OK && (error->status != status || !strstr(error->message, phrase))))
        suite_fail(file, line, "expected %s \"%s\", but got %s \"%s\"", rabbet_status_name(expected), phrase,
                   rabbet_status_name(status), status == RABBET_OK ? "" : error->message);
}

/* SplitMix64. */
uint64_t random_next(fixture *test) {
    uint64_t bits = test->random_state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

int main(int count, char **arguments) {
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    if (_cmocka_run_group_tests(arguments[0], tests, test_count, NULL, NULL) != 0)
        return EXIT_FAILURE;
    return skipped_count == test_count ? EXIT_ALL_SKIPPED : EXIT_SUCCESS;
}

/* Declaring tests, and assertions that the analyser can follow. It supplies main, whose argument filters by name. */
#ifndef RABBET_TESTS_SUPPORT_SUITE_H
#define RABBET_TESTS_SUPPORT_SUITE_H

#include "base/checked.h"
#include "support/fixture.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

typedef void test_body(fixture *test);
void suite_add(const char *name, test_body *body);

/** Defines a test, whose body has a fresh fixture named `test`. */
#define TEST(name)                                                   \
    static test_body name;                                           \
    __attribute__((constructor)) static void register_##name(void) { \
        suite_add(#name, name);                                      \
    }                                                                \
    static void name(__attribute__((unused)) fixture *test)

/* Only the test's own thread may fail or skip. */
__attribute__((noreturn, format(printf, 3, 4))) void suite_fail(const char *file, int line, const char *format, ...);
__attribute__((noreturn)) void skip_because(const char *reason);

#define expect_that(condition, ...) ((condition) ? (void)0 : suite_fail(__FILE__, __LINE__, __VA_ARGS__))
#define expect(condition) expect_that(condition, "%s", #condition)

void expect_status_at(const char *file, int line, const rabbet_error *error, rabbet_status status,
                      rabbet_status expected, const char *phrase);

/* For calls that report to `test->error`. */
#define expect_ok(call) expect_status_at(__FILE__, __LINE__, &test->error, call, RABBET_OK, "")
#define expect_failure(call, status, phrase) expect_status_at(__FILE__, __LINE__, &test->error, call, status, phrase)

/** Whether the long forms of the tests were asked for. */
static inline bool is_full_run(void) {
    const char *full = getenv("RABBET_TEST_FULL");
    return full && strcmp(full, "1") == 0;
}

/** The same sequence in every test. */
uint64_t random_next(fixture *test);

#endif

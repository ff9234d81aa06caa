/* Arenas, digests, text and errors. */
#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "support/suite.h"

/* cmocka has a macro of the same name. */
#undef fail
#include "base/error.h"

#include <errno.h>

TEST(test_arena_gives_zeroed_aligned_memory_and_refuses_overflow) {
    arena memory = {0};
    for (int i = 0; i < 300; i++) {
        size_t size = 1 + random_next(test) % 9000;
        uint8_t *bytes = arena_array(&memory, size, 1);
        expect(bytes && (uintptr_t)bytes % _Alignof(max_align_t) == 0);
        expect(bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
        memset(bytes, 0xff, size);
    }
    expect(arena_array(&memory, 0, 8) && !arena_array(&memory, SIZE_MAX / 2, 4));
    arena_free(&memory);
}

TEST(test_grown_array_keeps_its_elements) {
    arena memory = {0};
    size_t *array = NULL;
    for (size_t count = 0; count < 1000; count++) {
        array = arena_grow(&memory, array, count, sizeof *array);
        expect(array && arena_string(&memory, "in between"));
        array[count] = count;
    }
    for (size_t i = 0; i < 1000; i++)
        assert_int_equal(array[i], i);
    arena_free(&memory);
}

TEST(test_digests_match_published_values) {
    digest_state state;
    digest_begin(&state);
    digest_add(&state, "a", 1);
    digest_add(&state, "bc", 2);
    assert_string_equal(digest_end(&state).hex, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_string_equal(checksum_of("", 0).hex, "99aa06d3014798d86001c324468d497f");
}

TEST(test_text_that_does_not_fit_ends_in_dots) {
    char text[10] = "";
    text_append_item(text, sizeof text, "abc");
    text_append_item(text, sizeof text, "defg");
    assert_string_equal(text, "abc, defg");
    text_append(text, sizeof text, "h");
    assert_string_equal(text, "abc, d...");
}

TEST(test_utf8_is_judged_as_jansson_judges_it_and_any_path_survives_json) {
    static const uint8_t edges[] = {0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0,
                                    0xc1, 0xc2, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xff};
    arena memory = {0};
    for (int round = 0; round < 50000; round++) {
        char text[5] = "";
        for (size_t length = 1 + random_next(test) % 4; length > 0; length--)
            text[length - 1] = (char)edges[random_next(test) % COUNT_OF(edges)];
        json_auto_t *plain = json_string(text);
        json_auto_t *readable = json_readable(text);
        json_auto_t *path = json_path(text);
        assert_int_equal(text_is_utf8(text), plain != NULL);
        expect(plain ? json_equal(plain, readable) : json_string_length(readable) == strlen(text));
        assert_string_equal(json_path_value(path, &memory), text);
    }
    arena_free(&memory);
}

TEST(test_statuses_and_stages_have_names) {
    for (rabbet_status status = RABBET_OK; status <= RABBET_ADAPTER_MISMATCH; status++)
        assert_int_equal(status_from_name(rabbet_status_name(status), RABBET_OK), status);
    for (rabbet_stage stage = RABBET_STAGE_QUEUED; stage <= RABBET_STAGE_TENSOR; stage++)
        assert_string_not_equal(rabbet_stage_name(stage), "unknown");
    assert_string_equal(rabbet_status_name((rabbet_status)1000), "unknown");
    assert_string_equal(rabbet_stage_name((rabbet_stage)1000), "unknown");
}

TEST(test_error_gains_context_and_is_cut_to_fit) {
    errno = ENOENT;
    expect_failure(fail_system(&test->error, "cannot open '%s'", "file"), RABBET_NOT_FOUND, "'file': No such file");
    expect_failure(fail_within(&test->error, RABBET_CORRUPT_MODEL, "model"), RABBET_CORRUPT_MODEL, "model: cannot");
    error_prefix(&test->error, RABBET_CORRUPT_MODEL, "%2040s", "wide");
    assert_int_equal(strlen(test->error.message), sizeof test->error.message - 1);
}

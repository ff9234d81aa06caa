/* Choosing among the forms of a shared library. */
#include "platform/library.h"
#include "support/files.h"
#include "support/suite.h"

static const char *found_after_adding(const char *file) {
    static path_buffer path;
    write_file(file, "", 0);
    return library_find_in(".", "libvendor.so", &path) ? path_last_part(path.text) : "nothing";
}

TEST(test_other_names_are_not_the_library) {
    assert_string_equal(found_after_adding("libvendor_extra.so"), "nothing");
    assert_string_equal(found_after_adding("libvendor.so.1.debug"), "nothing");
    assert_string_equal(found_after_adding("libvendor.so1"), "nothing");
}

TEST(test_newest_version_wins_unless_there_is_the_plain_name) {
    assert_string_equal(found_after_adding("libvendor.so.1.9"), "libvendor.so.1.9");
    assert_string_equal(found_after_adding("libvendor.so.1"), "libvendor.so.1.9");
    assert_string_equal(found_after_adding("libvendor.so.1.10"), "libvendor.so.1.10");
    assert_string_equal(found_after_adding("libvendor.so.1.10.2"), "libvendor.so.1.10.2");
    assert_string_equal(found_after_adding("libvendor.so"), "libvendor.so");
}

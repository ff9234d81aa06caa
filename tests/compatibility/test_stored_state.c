/* State that version 1 of the format saved. */
#include "platform/file.h"
#include "support/decoders.h"

TEST(test_version_1_state_goes_on_where_it_stopped) {
    mapping saved;
    test->options.backend = "onnxruntime";
    open_decoder(test, TEST_SOURCES "/decoders/genai-llama", "model.onnx", 0);
    expect_ok(file_map_path(TEST_SOURCES "/compatibility/version_1/genai-llama.state", &saved, &test->error));
    expect_ok(rabbet_session_restore_state(test->session, saved.bytes, saved.size, &test->error));
    file_unmap(&saved);
    assert_int_equal(rabbet_session_position(test->session), 5);
    expect_decodes(test, 5, 1);
}

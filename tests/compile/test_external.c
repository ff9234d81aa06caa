/* A model may name its own weights and nothing else. The files that these models reach for exist. */
#include "support/files.h"
#include "support/suite.h"

#include <sys/stat.h>
#include <unistd.h>

TEST(test_path_that_climbs_or_is_absolute_is_refused) {
    expect_failure(open_path(test, "models/external/climbing.onnx"), RABBET_CORRUPT_MODEL,
                   "outside the model's folder");
    expect_failure(open_path(test, "models/external/absolute.onnx"), RABBET_CORRUPT_MODEL,
                   "outside the model's folder");
    assert_int_equal(test->event_counts[RABBET_STAGE_COMPILE], 0);
}

TEST(test_link_that_leads_out_is_refused) {
    expect(mkdir("folder", 0700) == 0 && symlink("../folder_weights.bin", "folder/weights.bin") == 0);
    copy_file("models/external/model.onnx", "folder/model.onnx");
    copy_file("models/external/weights.bin", "folder_weights.bin");
    expect_failure(open_path(test, "folder/model.onnx"), RABBET_CORRUPT_MODEL, "is a link");
}

TEST(test_missing_or_short_file_is_named) {
    copy_file("models/external/model.onnx", "model.onnx");
    expect_failure(open_path(test, "model.onnx"), RABBET_NOT_FOUND, "weights.bin' is missing");
    copy_file("models/external/weights.bin", "weights.bin");
    expect(truncate("weights.bin", 2047) == 0);
    expect_failure(open_path(test, "model.onnx"), RABBET_CORRUPT_MODEL, "weights.bin' is cut short");
}

/* The Gated DeltaNet check runs on the NPU. */
#include "gdn/check.h"
#include "gdn/make.h"
#include "gdn/model.h"
#include "rknn/rig.h"

enum {
    TOKENS = 6
};

static void open_gdn(fixture *test, size_t tokens, const char *type) {
    char rows[32];
    char gates[32];
    snprintf(rows, sizeof rows, "[%zu,4,16]", tokens);
    snprintf(gates, sizeof gates, "[%zu,4]", tokens);
    model_spec spec = {.input_count = GDN_OUTPUT};
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++) {
        bool is_state = part == GDN_STATE || part == GDN_NEW_STATE;
        spec.tensors[part] = (tensor_spec){
            gdn_part_names[part], is_state ? "[1,4,16,16]" : part == GDN_BETA ? gates : rows, type, 0.25, 0, false};
    }
    expect_ok(open_spec(test, &spec));
}

static bool passes(fixture *test, size_t tokens_per_call, const char *type) {
    gdn_folder folder = {.path = "data", .sizes = {.tokens = TOKENS, .heads = 4, .head_size = 16}};
    gdn_data data;
    gdn_measurement measured;
    expect_ok(gdn_make_folder(&folder, 1, &test->error));
    expect_ok(gdn_data_read(&folder, &data, &test->error));
    open_gdn(test, tokens_per_call, type);
    expect_ok(gdn_choose_core(test->session, 1, &test->error));
    expect_ok(
        gdn_measure_model(test->model, test->session, &data, (gdn_pace){tokens_per_call, 1}, &measured, &test->error));
    assert_string_equal(measured.timed_backend, "rknn");
    expect(measured.call_ms > 0 && measured.input_dtype == (type ? RABBET_INT8 : RABBET_FLOAT16));
    bool passed = gdn_compare(measured.output, data.parts[GDN_OUTPUT], GDN_USUAL_MAX_ERROR).passed &&
                  gdn_compare(measured.state, data.parts[GDN_NEW_STATE], GDN_USUAL_MAX_ERROR).passed;
    gdn_measurement_release(&measured);
    gdn_data_release(&data);
    return passed;
}

NPU_TEST(test_steps_and_batch_pass_in_f16_on_the_chosen_core) {
    expect(passes(test, 1, NULL) && passes(test, TOKENS, NULL));
    assert_int_equal(npu->last_run_mask, 2);
}

NPU_TEST(test_coarse_quantisation_runs_and_fails_the_check) {
    expect(!passes(test, TOKENS, "int8"));
}

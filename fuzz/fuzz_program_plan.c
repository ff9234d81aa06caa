/* The plan that the worker makes of an ExecuTorch program. */
#include "harness.h"

#include "executorch/plan.h"

static void check_operands(const program_plan *plan, operand_list list) {
    for (size_t i = 0; i < list.count; i++)
        require(list.items[i].cell < plan->cell_count && list.items[i].type.rank <= RABBET_MAX_RANK);
}

static void check_method(const program_plan *plan, const plan_method *method) {
    check_operands(plan, method->inputs);
    check_operands(plan, method->outputs);
    for (size_t i = 0; i < method->step_count; i++) {
        require(method->steps[i].blob == PLAN_NONE || method->steps[i].blob < plan->blob_count);
        check_operands(plan, method->steps[i].inputs);
        check_operands(plan, method->steps[i].outputs);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char data[64];
    fuzz_file(PLAN_DATA_FILE, data, sizeof data);
    fuzz_file(PLAN_FILE, bytes, size);
    rabbet_error error = {0};
    program_plan plan;
    bool read = check_status(plan_read(&plan, fuzz_folder(), &error), &error);
    for (size_t i = 0; read && i < plan.cell_count; i++) {
        mapping value = plan.cells[i].first_value;
        require(!value.bytes || (size_t)(value.bytes - plan.data.bytes) + value.size <= sizeof data);
    }
    for (size_t i = 0; read && i < plan.method_count; i++)
        check_method(&plan, &plan.methods[i]);
    plan_destroy(&plan);
    return 0;
}

/* ExecuTorch programs: describing them, and following their data. */
#include "harness.h"

#include "executorch/lower.h"

/* Stands for a blob that gives the call's last argument and takes the others. */
static const imported_blob *imagine_blob(const pte_method *method, pte_indices arguments, arena *memory) {
    imported_blob *blob = arena_array(memory, 1, sizeof *blob);
    for (size_t i = 0; i < arguments.count; i++) {
        port *added;
        port_list_add_numbered(i + 1 < arguments.count ? &blob->ports.inputs : &blob->ports.outputs, memory, "port",
                               method->values[arguments.items[i]].dtype, RABBET_UNKNOWN_RANK, &added, NULL);
    }
    return blob;
}

static void check_lowering(plan_builder *plan, const pte_method *method) {
    const imported_blob **blobs = arena_array(&plan->memory, method->step_count, sizeof(const imported_blob *));
    for (size_t i = 0; i < method->step_count; i++)
        if (method->steps[i].delegate)
            blobs[i] = imagine_blob(method, method->steps[i].arguments, &plan->memory);
    rabbet_error error = {0};
    json_auto_t *lowered = NULL;
    check_status(lower_method(plan, method, blobs, &lowered, &error), &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    check_model(&executorch_format, file);
    plan_builder plan = {0};
    pte_program program;
    if (pte_read(file, &plan.memory, &program, NULL) == RABBET_OK)
        for (size_t i = 0; i < program.method_count; i++)
            if (!program.methods[i].obstacle)
                check_lowering(&plan, &program.methods[i]);
    plan_builder_destroy(&plan);
    return 0;
}

/* Setting a test up with the stand-in for librknnrt. */
#include "rknn/rig.h"

#include <dlfcn.h>

enum {
    MOST_ELEMENTS = 4096
};

stand_in *use_stand_in(fixture *test, const char *library) {
    static rabbet_option runtime;
    runtime = (rabbet_option){"rknn", library};
    test->context_options.runtimes = &runtime;
    test->context_options.runtime_count = 1;
    void *loaded = dlopen(library, RTLD_NOW);
    stand_in *npu = loaded ? dlsym(loaded, "rknn_stand_in") : NULL;
    expect_that(npu, "%s", dlerror());
    *npu = (stand_in){.cores = 3};
    return npu;
}

rabbet_status open_spec(fixture *test, const model_spec *spec) {
    expect(write_model("model.rknn", spec));
    return open_path(test, "model.rknn");
}

void expect_clean_end(fixture *test, const stand_in *npu) {
    release_context(test);
    expect_that(!npu->violation, "%s", npu->violation);
    expect(npu->live_contexts == 0 && npu->live_memories == 0 && !npu->asked_for_priority);
}

rabbet_status try_doubling(fixture *test, size_t rank, const int64_t *shape) {
    static float x[MOST_ELEMENTS];
    static float doubled[MOST_ELEMENTS];
    size_t count = 1;
    for (size_t axis = 0; axis < rank; axis++)
        count *= (size_t)shape[axis];
    expect(count <= MOST_ELEMENTS);
    for (size_t i = 0; i < count; i++) {
        x[i] = ramp_at(i);
        doubled[i] = 2 * x[i];
    }
    rabbet_tensor tensor = {sizeof tensor, RABBET_FLOAT32, .rank = RABBET_UNKNOWN_RANK};
    expect_ok(set_output(test, "y", &tensor));
    tensor = (rabbet_tensor){sizeof tensor, RABBET_FLOAT32, x, count * sizeof *x, rank, shape};
    rabbet_status status = run_on(test, &tensor);
    tensor.data = doubled;
    if (status == RABBET_OK)
        expect_tensor(output(test, "y"), &tensor);
    return status;
}

void expect_doubles_shape(fixture *test, size_t rank, const int64_t *shape) {
    expect_ok(try_doubling(test, rank, shape));
}

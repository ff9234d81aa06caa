/* Blobs that somebody else exported, such as those of ExecuTorch's OpenVINO delegate. */
#include "backends/openvino/openvino.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/executorch/delegate.h"

#include <unistd.h>

rabbet_status vino_explain_refusal(const rabbet_backend_runtime *runtime, mapping blob, rabbet_error *error) {
    blob_origin origin = openvino_blob_origin(blob);
    char cause[sizeof error->message] = "";
    text_append(cause, sizeof cause, "%s", error->message);
    return fail(
        error, RABBET_UNSUPPORTED,
        "OpenVINO %s cannot import the blob, which %s%s%s. A blob needs the release and the instruction set that "
        "wrote it: set RABBET_OPENVINO_LIB to that release's libopenvino_c.so, or ONEDNN_MAX_CPU_ISA (such as "
        "AVX2) on a newer CPU, or export it again. The vendor says: %s",
        runtime->version, origin.text[0] ? "says '" : "does not name its release, as CPU blobs do from 2026.4 on",
        origin.text, origin.text[0] ? "'" : "", cause);
}

static rabbet_status add_ports(const vino_port *ports, size_t count, const char *role, arena *memory, port_list *list,
                               rabbet_error *error) {
    for (size_t i = 0; i < count; i++) {
        const vino_port *own = &ports[i];
        rabbet_dtype dtype = vino_dtype_of(own->type);
        if (!dtype)
            return fail(error, RABBET_UNSUPPORTED, "the blob's %s %zu has element type %u, which rabbet lacks", role, i,
                        own->type);
        port *added;
        TRY(port_list_add_numbered(list, memory, role, dtype, own->is_ranked ? own->rank : RABBET_UNKNOWN_RANK, &added,
                                   error));
        for (size_t axis = 0; axis < own->rank; axis++)
            added->shape[axis] = own->declared_shape[axis];
    }
    return RABBET_OK;
}

static rabbet_status describe(const rabbet_backend_model *model, const rabbet_backend_request *request, arena *memory,
                              signature *ports, rabbet_error *error) {
    TRY(add_ports(model->inputs, model->input_count, "input", memory, &ports->inputs, error));
    TRY(add_ports(model->outputs, model->output_count, "output", memory, &ports->outputs, error));
    /* Only the CPU lists its operators before a run. Elsewhere, a reset must not be skipped. */
    vino_operators found = {.has_variables = true};
    if (vino_is_on_cpu(request))
        TRY(vino_survey(model->api, model->compiled, &found, error));
    ports->has_variables = found.has_variables;
    return RABBET_OK;
}

rabbet_status vino_unpack_blob(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                               const delegate_blob *blob, arena *memory, signature *ports, rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s" VINO_BLOB_SUFFIX, request->artefact_dir, name));
    TRY(file_create(path.text, blob->bytes.bytes, blob->bytes.size, error));
    rabbet_backend_request trial = *request;
    trial.check_only = true;
    rabbet_backend_model *model;
    const char *precision;
    rabbet_status status = vino_load_blob(runtime, &trial, name, &model, &precision, error);
    if (status == RABBET_OK) {
        status = describe(model, request, memory, ports, error);
        vino_destroy_model(model);
    }
    if (status != RABBET_OK)
        unlink(path.text);
    return status;
}

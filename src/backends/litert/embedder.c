/* A bundle's embedder, which turns an entry's tokens into the embeddings that its signature takes. */
#include "backends/litert/session.h"
#include "backends/registry.h"
#include "base/error.h"
#include "tensor/tensor.h"

#include <string.h>

rabbet_status litert_bind_tokens(rabbet_backend_session *session, const rabbet_tensor *tokens,
                                 const rabbet_tensor **out_embeddings, rabbet_error *error) {
    embedding *work = &session->embedding;
    const rabbet_port *row = session->model->embedder_ports->outputs.ports[0];
    int64_t shape[] = {1, (int64_t)tensor_element_count(tokens), row->shape[2]};
    TRY(tensor_reserve(&work->rows, &(rabbet_tensor){.dtype = row->dtype, .rank = 3, .shape = shape}, error));
    work->tokens = tokens->data;
    *out_embeddings = work->rows;
    return RABBET_OK;
}

static rabbet_status start(const rabbet_backend_model *model, embedding *work, rabbet_error *error) {
    const rabbet_port *input = model->embedder_ports->inputs.ports[0];
    TRY(tensor_reserve(&work->token,
                       &(rabbet_tensor){.dtype = input->dtype, .rank = input->rank, .shape = input->shape}, error));
    if (!work->session)
        TRY(litert_backend.create_session(model->embedder, &work->session, error));
    return litert_backend.bind_input(work->session, 0, work->token, error);
}

rabbet_status litert_embed(rabbet_backend_session *session, rabbet_error *error) {
    embedding *work = &session->embedding;
    size_t count = (size_t)work->rows->shape[1];
    size_t size = work->rows->byte_size / count;
    TRY(start(session->model, work, error));
    for (size_t i = 0; i < count; i++) {
        rabbet_tensor row;
        memcpy(work->token->data, work->tokens + i * sizeof(int32_t), sizeof(int32_t));
        rabbet_status status = litert_backend.run(work->session, error);
        if (status != RABBET_OK)
            return fail_within(error, status, "the embedder");
        TRY(litert_backend.get_output(work->session, 0, &row, error));
        if (row.byte_size != size)
            return fail(error, RABBET_RUN_FAILED, "the embedder gave %s", tensor_format(&row).text);
        memcpy((char *)work->rows->data + i * size, row.data, size);
    }
    return RABBET_OK;
}

void litert_end_embedding(embedding *work) {
    if (work->session)
        litert_backend.destroy_session(work->session);
    rabbet_tensor_release(work->token);
    rabbet_tensor_release(work->rows);
}

/* Feeding tokens to a decoder, and going back. */
#include "generate/reader.h"

#include "base/checked.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/model_folder.h"
#include "rabbet/state.h"
#include "runtime/state/state.h"
#include "tensor/dtype.h"

enum {
    /** Products are at their fastest by this length, and a longer run only takes more memory and hears a cancel later.
     */
    CHUNK = 256,
    SAVED_VERSION = 1
};

size_t common_start(const buffer *one, const buffer *other) {
    size_t count = 0;
    while (count < size_min(id_count(one), id_count(other)) && ids_of(one)[count] == ids_of(other)[count])
        count++;
    return count;
}

static rabbet_status give_floats(rabbet_session *session, const rabbet_port *output, rabbet_error *error) {
    rabbet_tensor floats = {.struct_size = sizeof floats, .dtype = RABBET_FLOAT32, .rank = RABBET_UNKNOWN_RANK};
    return output->dtype == RABBET_FLOAT32 ? RABBET_OK
                                           : rabbet_session_set_output(session, output->name, &floats, error);
}

/* An embedder that also takes pictures or sounds is given none. */
static rabbet_status use_embedder(reader *self, rabbet_model *embedder, rabbet_error *error) {
    TRY(rabbet_session_create(embedder, &self->embedder, error));
    self->ids_port = NULL;
    const rabbet_port *input;
    for (size_t i = 0; (input = rabbet_model_input(embedder, i)); i++) {
        int64_t shape[RABBET_MAX_RANK];
        for (size_t axis = 0; input->rank != RABBET_UNKNOWN_RANK && axis < input->rank; axis++)
            shape[axis] = input->shape[axis] == RABBET_DYNAMIC ? 0 : input->shape[axis];
        rabbet_tensor nothing = {sizeof nothing, input->dtype, shape, 0, input->rank, shape};
        if (!self->ids_port && dtype_is_exact(input->dtype))
            self->ids_port = input;
        else
            TRY(rabbet_session_set_input(self->embedder, input->name, &nothing, error));
    }
    if (!self->ids_port || !rabbet_model_output_count(embedder))
        return fail(error, RABBET_UNSUPPORTED, "the model's embedder takes no ids, or gives nothing");
    self->embedder_output = rabbet_model_output(embedder, 0)->name;
    return RABBET_OK;
}

static rabbet_status open_embedder(reader *self, const rabbet_model *model, rabbet_error *error) {
    path_buffer path;
    rabbet_model *embedder;
    if (!model->source_path || !model_folder_find_embedder(model->source_path, &path))
        return fail(
            error, RABBET_UNSUPPORTED,
            "the model takes '%s', and no embedder comes with it; export it with its embedding (exclude_embeds=false)",
            self->ids_port->name);
    rabbet_open_options options = {
        .struct_size = sizeof options, .backend = model->info.backend, .threads = model->info.threads};
    TRY(rabbet_model_open(model->context, path.text, &options, &embedder, error));
    self->embeddings_name = self->ids_port->name;
    rabbet_status status = use_embedder(self, embedder, error);
    rabbet_model_release(embedder);
    return status;
}

static bool is_state_output(const rabbet_session *session, const char *name) {
    const rabbet_state_pair *pair;
    for (size_t i = 0; (pair = rabbet_session_state_pair(session, i)); i++)
        if (strcmp(pair->output, name) == 0)
            return true;
    return false;
}

rabbet_status reader_begin(reader *self, rabbet_model *model, uint64_t max_length, rabbet_error *error) {
    const signature *entry = model_decoding_entry(model, NULL);
    entry = entry ? entry : model->ports;
    TRY(rabbet_session_create(model, &self->session, error));
    TRY(rabbet_session_set_entry(self->session, entry->info.name, error));
    TRY(rabbet_session_keep_state(
        self->session, &(rabbet_state_options){sizeof(rabbet_state_options), .max_length = max_length}, error));
    if (!rabbet_session_state_pair(self->session, 0))
        return fail(error, RABBET_UNSUPPORTED,
                    "the model is not a decoder with a cache: none of its outputs feeds an input");
    for (size_t i = 0; i < entry->info.input_count; i++) {
        const rabbet_port *each = entry->info.inputs[i];
        if (rabbet_session_fills_input(self->session, each->name))
            continue;
        if (self->ids_port)
            return fail(error, RABBET_UNSUPPORTED,
                        "the model takes both '%s' and '%s', and a generator has only tokens to give",
                        self->ids_port->name, each->name);
        self->ids_port = each;
    }
    const rabbet_port *logits = NULL;
    for (size_t i = 0; i < entry->info.output_count; i++) {
        const rabbet_port *each = entry->info.outputs[i];
        if (strcmp(each->name, "logits") == 0 ||
            (!logits && name_has_word(each->name, "logits") && !is_state_output(self->session, each->name)))
            logits = each;
    }
    if (!self->ids_port || !logits)
        return fail(error, RABBET_UNSUPPORTED, "the model is no language model: it has no %s",
                    logits ? "input for tokens" : "output named logits");
    self->logits_name = logits->name;
    int64_t width = logits->rank && logits->rank != RABBET_UNKNOWN_RANK ? logits->shape[logits->rank - 1] : 0;
    self->logit_count = width > 0 ? (size_t)width : INT32_MAX;
    int64_t room = self->session->state->decoding.max_length;
    self->room = room ? (size_t)room : SIZE_MAX;
    self->run_length = session_best_run_length(self->session, CHUNK);
    self->needs_checkpoints = rabbet_session_rewind(self->session, 0, NULL) == RABBET_UNSUPPORTED;
    TRY(give_floats(self->session, logits, error));
    return dtype_is_exact(self->ids_port->dtype) ? RABBET_OK : open_embedder(self, model, error);
}

static void drop_checkpoints_after(reader *self, size_t position) {
    for (checkpoint *each = self->checkpoints; each < self->checkpoints + CHECKPOINT_COUNT; each++) {
        if (each->position <= position)
            continue;
        rabbet_tensor_release(each->state);
        *each = (checkpoint){0};
    }
}

void reader_end(reader *self) {
    drop_checkpoints_after(self, 0);
    rabbet_session_release(self->session);
    rabbet_session_release(self->embedder);
    buffer_free(&self->tokens);
    buffer_free(&self->narrowed);
}

rabbet_status reader_forget(reader *self, rabbet_error *error) {
    drop_checkpoints_after(self, 0);
    self->position = 0;
    rabbet_status status = rabbet_session_reset(self->session, error);
    self->is_doubtful = status != RABBET_OK;
    return status;
}

/* A model may have its LoRA inputs only in entries of their own. */
rabbet_status reader_set_adapter(reader *self, rabbet_fitted_adapter *fitted, float scale, rabbet_error *error) {
    rabbet_session *session = self->session;
    const signature *entry = model_decoding_entry(session->model, fitted);
    TRY(reader_forget(self, error));
    if (entry && entry != session->ports) {
        TRY(rabbet_session_set_adapter(session, NULL, 1, error));
        TRY(rabbet_session_set_entry(session, entry->info.name, error));
        TRY(give_floats(session, entry->outputs.ports[port_list_find(&entry->outputs, self->logits_name)], error));
        self->run_length = session_best_run_length(session, CHUNK);
    }
    return rabbet_session_set_adapter(session, fitted, scale, error);
}

/* Where no other way back works, reading everything again does. */
static rabbet_status go_back(reader *self, size_t position, rabbet_error *error) {
    if (position == self->position && !self->is_doubtful)
        return RABBET_OK;
    drop_checkpoints_after(self, position);
    const checkpoint *latest =
        &self->checkpoints[self->checkpoints[CHECKPOINT_TURN].position > self->checkpoints[CHECKPOINT_BASE].position];
    rabbet_status status = !self->needs_checkpoints ? rabbet_session_rewind(self->session, position, NULL)
                           : latest->state          ? rabbet_session_restore_state(self->session, latest->state->data,
                                                                                   latest->state->byte_size, NULL)
                                                    : RABBET_NOT_FOUND;
    self->position = self->needs_checkpoints ? latest->position : position;
    self->is_doubtful = false;
    return status == RABBET_OK ? status : reader_forget(self, error);
}

rabbet_status reader_turn_to(reader *self, const buffer *tokens, size_t most, rabbet_error *error) {
    TRY(go_back(self, size_min(size_min(common_start(&self->tokens, tokens), self->position), most), error));
    self->tokens.size = self->position * sizeof(int64_t);
    self->tokens.failed = false;
    buffer_add(&self->tokens, ids_of(tokens) + self->position, tokens->size - self->tokens.size);
    return self->tokens.failed ? fail_memory(error) : RABBET_OK;
}

static rabbet_status run_on(reader *self, const int64_t *ids, size_t count, rabbet_error *error) {
    int64_t shape[] = {1, (int64_t)count};
    rabbet_tensor input = {sizeof input, RABBET_INT64, (void *)ids, count * sizeof *ids, 2, shape};
    if (self->ids_port->dtype == RABBET_INT32) {
        self->narrowed.size = 0;
        int32_t *narrow = buffer_extend(&self->narrowed, count * sizeof *narrow);
        if (!narrow)
            return fail_memory(error);
        for (size_t i = 0; i < count; i++)
            narrow[i] = (int32_t)ids[i];
        input = (rabbet_tensor){sizeof input, RABBET_INT32, narrow, count * sizeof *narrow, 2, shape};
    }
    TRY(rabbet_session_set_input(self->embedder ? self->embedder : self->session, self->ids_port->name, &input, error));
    if (self->embedder) {
        TRY(rabbet_session_run(self->embedder, error));
        TRY(rabbet_session_set_input(self->session, self->embeddings_name,
                                     rabbet_session_output(self->embedder, self->embedder_output), error));
    }
    return rabbet_session_run(self->session, error);
}

rabbet_status reader_advance(reader *self, size_t end, rabbet_error *error) {
    size_t count = size_min(end - self->position, self->run_length);
    /* Only the last token's logits are read, and a session may have a faster way to do without the others. */
    bool is_last = self->position + count == id_count(&self->tokens);
    TRY(rabbet_session_select_outputs(self->session, is_last ? NULL : &self->logits_name, 0, error));
    rabbet_status status = run_on(self, ids_of(&self->tokens) + self->position, count, error);
    self->is_doubtful = status != RABBET_OK;
    self->position += status == RABBET_OK ? count : 0;
    return status;
}

rabbet_status reader_logits(const reader *self, const float **out_logits, size_t *out_count, rabbet_error *error) {
    const rabbet_tensor *logits = rabbet_session_output(self->session, self->logits_name);
    if (!logits || !logits->rank || !logits->byte_size)
        return fail(error, RABBET_RUN_FAILED, "the model gave no logits");
    *out_count = (size_t)logits->shape[logits->rank - 1];
    *out_logits = (const float *)logits->data + logits->byte_size / sizeof(float) - *out_count;
    return RABBET_OK;
}

rabbet_status reader_keep_checkpoint(reader *self, checkpoint_role role, rabbet_error *error) {
    checkpoint *kept = &self->checkpoints[role];
    if (!self->needs_checkpoints || !self->position || kept->position == self->position)
        return RABBET_OK;
    rabbet_tensor_release(kept->state);
    *kept = (checkpoint){0};
    TRY(rabbet_session_save_state(self->session, &kept->state, error));
    kept->position = self->position;
    return RABBET_OK;
}

/** The start of the saved form. The ids follow as int64, then the checksum of all so far, then the session's state. */
typedef struct saved_header {
    char magic[8];
    uint32_t version;
    uint32_t count;
} saved_header;

static const saved_header usual_header = {{'R', 'B', 'P', 'R', 'O', 'M', 'P', 'T'}, SAVED_VERSION, 0};

enum {
    CHECKSUM_BYTES = sizeof(checksum) - 1
};

rabbet_status reader_save(reader *self, rabbet_tensor **out_saved, rabbet_error *error) {
    rabbet_tensor *state;
    TRY(go_back(self, self->position, error));
    TRY(rabbet_session_save_state(self->session, &state, error));
    saved_header header = usual_header;
    header.count = (uint32_t)self->position;
    size_t size = sizeof header + self->position * sizeof(int64_t);
    rabbet_status status = tensor_create(
        RABBET_UINT8, 1, &(int64_t){(int64_t)(size + CHECKSUM_BYTES + state->byte_size)}, out_saved, error);
    if (status == RABBET_OK) {
        char *bytes = memcpy((*out_saved)->data, &header, sizeof header);
        memcpy(bytes + sizeof header, buffer_view(&self->tokens).bytes, size - sizeof header);
        memcpy(bytes + size, checksum_of(bytes, size).hex, CHECKSUM_BYTES);
        memcpy(bytes + size + CHECKSUM_BYTES, state->data, state->byte_size);
    }
    rabbet_tensor_release(state);
    return status;
}

rabbet_status reader_restore(reader *self, text_view saved, rabbet_error *error) {
    saved_header header;
    if (saved.size < sizeof header || memcmp(saved.bytes, usual_header.magic, sizeof header.magic) != 0)
        return fail(error, RABBET_CORRUPT_DATA, "it is not the saved state of a generator");
    memcpy(&header, saved.bytes, sizeof header);
    if (header.version != SAVED_VERSION)
        return fail(error, RABBET_UNSUPPORTED, "the saved state has version %u, and this release reads %d",
                    header.version, SAVED_VERSION);
    size_t size = sizeof header + (size_t)header.count * sizeof(int64_t);
    if (saved.size < size + CHECKSUM_BYTES ||
        memcmp(saved.bytes + size, checksum_of(saved.bytes, size).hex, CHECKSUM_BYTES) != 0)
        return fail(error, RABBET_CORRUPT_DATA, "the saved state is cut short or damaged");
    TRY(rabbet_session_restore_state(self->session, saved.bytes + size + CHECKSUM_BYTES,
                                     saved.size - size - CHECKSUM_BYTES, error));
    drop_checkpoints_after(self, 0);
    buffer_free(&self->tokens);
    buffer_add_view(&self->tokens, view_between(saved, sizeof header, size));
    self->position = id_count(&self->tokens);
    self->is_doubtful = false;
    if (self->position == rabbet_session_position(self->session))
        return reader_keep_checkpoint(self, CHECKPOINT_BASE, error);
    TRY(reader_forget(self, error));
    return self->tokens.failed ? fail_memory(error)
                               : fail(error, RABBET_CORRUPT_DATA, "the saved state's tokens are not its cache's");
}

/* Notes, and the digests of files, which are the commonest. */
#include "cache/notes.h"

#include "base/checked.h"
#include "base/error.h"
#include "cache/layout.h"
#include "cache/record.h"
#include "cache/sweep.h"
#include "platform/inode.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Small enough to stay in the cache of a core between the read and the hash. */
enum {
    CHUNK_BYTES = 256 << 10
};

json_t *note_read(const char *cache_dir, const char *kind, const char *name) {
    path_buffer path;
    json_t *content = NULL;
    if (cache_dir && path_format(&path, NULL, "%s/notes/%s-%s" CACHE_NOTE_SUFFIX, cache_dir, kind, name) == RABBET_OK &&
        record_read(AT_FDCWD, path.text, &content, NULL) == RABBET_OK)
        inode_touch(AT_FDCWD, path.text);
    return content;
}

/* Trimming lists every note, so one name in 256 pays for it. No count has to be shared between processes. */
static bool is_turn_to_trim(const char *file_name) {
    return strncmp(checksum_of(file_name, strlen(file_name)).hex, "00", 2) == 0;
}

void note_write(const char *cache_dir, const char *kind, const char *name, json_t *content) {
    path_buffer file_name;
    if (!cache_dir || path_format(&file_name, NULL, "%s-%s" CACHE_NOTE_SUFFIX, kind, name) != RABBET_OK)
        return;
    char *text = record_encode(content);
    if (text && cache_put_file(cache_dir, "notes", file_name.text, text, NULL) == RABBET_OK &&
        is_turn_to_trim(file_name.text))
        cache_trim_notes(cache_dir, CACHE_NOTES_MAX_BYTES);
    free(text);
}

/* Both are optional. A checksum costs about a tenth of a digest, and is as good at noticing a change. */
typedef struct file_sums {
    digest *content;
    digest *quick;
} file_sums;

/* Reads from `file` through `buffer`, or from `bytes` if that is given. Reading cannot fault when a file shrinks. */
static rabbet_status hash_chunks(int file, uint8_t *buffer, mapping bytes, const char *name, progress *work,
                                 file_sums sums, rabbet_error *error) {
    progress_begin(work, RABBET_STAGE_HASH);
    digest_state content;
    digest_state quick;
    digest_begin(&content);
    digest_begin(&quick);
    for (size_t offset = 0; offset < bytes.size; offset += CHUNK_BYTES) {
        size_t size = size_min(CHUNK_BYTES, bytes.size - offset);
        const uint8_t *chunk = bytes.bytes ? bytes.bytes + offset : buffer;
        TRY(progress_check(work, error));
        if (!bytes.bytes)
            TRY(file_read(file, name, offset, buffer, size, error));
        if (sums.content)
            digest_add(&content, chunk, size);
        if (sums.quick)
            digest_add_text(&quick, checksum_of(chunk, size).hex);
    }
    if (sums.content)
        *sums.content = digest_end(&content);
    if (sums.quick)
        *sums.quick = digest_end(&quick);
    progress_end(work, name);
    return RABBET_OK;
}

rabbet_status identify_bytes(mapping bytes, const char *name, progress *work, digest *out_digest, rabbet_error *error) {
    return hash_chunks(-1, NULL, bytes, name, work, (file_sums){.content = out_digest}, error);
}

static rabbet_status hash_file(int file, uint64_t size, const char *name, progress *work, file_sums sums,
                               rabbet_error *error) {
    uint8_t *buffer = malloc(CHUNK_BYTES);
    rabbet_status status =
        buffer ? hash_chunks(file, buffer, (mapping){.size = size}, name, work, sums, error) : fail_memory(error);
    free(buffer);
    return status;
}

rabbet_status identify_file(const char *cache_dir, int file, const char *name, progress *work,
                            file_identity *out_identity, rabbet_error *error) {
    file_stamp *stamp = &out_identity->stamp;
    digest *content = &out_identity->content;
    TRY(file_get_stamp(file, name, stamp, error));
    char note_name[48];
    char stamp_text[80];
    snprintf(note_name, sizeof note_name, "%" PRIx64 "-%" PRIx64, stamp->device, stamp->inode);
    snprintf(stamp_text, sizeof stamp_text, "%" PRIu64 " %" PRId64 " %" PRId64, stamp->size, stamp->modified_ns,
             stamp->changed_ns);

    json_auto_t *known = note_read(cache_dir, "digest", note_name);
    bool is_known = strcmp(json_text_at(known, "stamp"), stamp_text) == 0 &&
                    strlen(json_text_at(known, "sha256")) == sizeof content->hex - 1;
    if (is_known)
        memcpy(content->hex, json_text_at(known, "sha256"), sizeof content->hex);
    out_identity->stamp_is_proof = is_known && json_is_true(json_object_get(known, "stamp_is_proof"));
    if (out_identity->stamp_is_proof)
        return RABBET_OK;

    /* Before the file is read, so that each change is either in what is read or in a later stamp. */
    out_identity->stamp_is_proof = file_stamp_is_settled(stamp) && file_watch_mapped_writes(file);
    digest quick;
    if (is_known) {
        TRY(hash_file(file, stamp->size, name, work, (file_sums){.quick = &quick}, error));
        is_known = strcmp(quick.hex, json_text_at(known, "checksum")) == 0;
    }
    if (!is_known)
        TRY(hash_file(file, stamp->size, name, work, (file_sums){content, &quick}, error));
    /* If the file changed meanwhile, the note is of a stamp or a checksum that will never be seen again. */
    if (!is_known || out_identity->stamp_is_proof) {
        json_auto_t *note = json_pack("{s:s, s:b, s:s, s:s}", "stamp", stamp_text, "stamp_is_proof",
                                      out_identity->stamp_is_proof, "checksum", quick.hex, "sha256", content->hex);
        note_write(cache_dir, "digest", note_name, note);
    }
    return RABBET_OK;
}

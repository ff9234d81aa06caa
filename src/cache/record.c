/* The cache's small files. */
#include "cache/record.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/limits.h"
#include "platform/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The head has a fixed length, so the checksum covers the content's own bytes and is verified before they are parsed.
 */
#define HEAD_FORMAT "{\"version\": %d, \"checksum\": \"%s\", \"content\": "
static const char tail[] = "}\n";

typedef struct record_head {
    char text[96];
    size_t length;
} record_head;

static record_head head_for(const char *content, size_t size) {
    record_head head;
    head.length = (size_t)snprintf(head.text, sizeof head.text, HEAD_FORMAT, CACHE_FORMAT_VERSION,
                                   checksum_of(content, size).hex);
    return head;
}

static rabbet_status decode(const char *text, size_t size, const char *path, json_t **out_content,
                            rabbet_error *error) {
    size_t head_length = head_for("", 0).length;
    if (size > head_length + strlen(tail)) {
        const char *content = text + head_length;
        size_t length = size - head_length - strlen(tail);
        if (memcmp(text, head_for(content, length).text, head_length) == 0 &&
            memcmp(content + length, tail, strlen(tail)) == 0)
            *out_content = json_loadb(content, length, 0, NULL);
    }
    return *out_content ? RABBET_OK
                        : fail(error, RABBET_CORRUPT_METADATA, "'%s' is damaged, or of another format version", path);
}

static rabbet_status read_open(int file, const char *path, json_t **out_content, rabbet_error *error) {
    file_stamp stamp;
    TRY(file_get_stamp(file, path, &stamp, error));
    if (stamp.size > LIMIT_RECORD_BYTES)
        return fail(error, RABBET_CORRUPT_METADATA, "'%s' is too large", path);
    char *text = malloc(stamp.size + 1);
    if (!text)
        return fail_memory(error);
    rabbet_status status = file_read(file, path, 0, text, stamp.size, error);
    if (status == RABBET_OK)
        status = decode(text, stamp.size, path, out_content, error);
    free(text);
    return status;
}

rabbet_status record_read(int folder, const char *path, json_t **out_content, rabbet_error *error) {
    *out_content = NULL;
    int file;
    TRY(file_open(folder, path, O_NOFOLLOW, &file, error));
    rabbet_status status = read_open(file, path, out_content, error);
    file_close(&file);
    return status;
}

rabbet_status record_write(const char *path, json_t *content, rabbet_error *error) {
    char *body = content ? json_dumps(content, JSON_COMPACT) : NULL;
    char *text = NULL;
    int size = body ? asprintf(&text, "%s%s%s", head_for(body, strlen(body)).text, body, tail) : -1;
    free(body);
    if (size < 0)
        return fail_memory(error);
    rabbet_status status = file_replace(path, text, (size_t)size, error);
    free(text);
    return status;
}

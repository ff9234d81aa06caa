/* The cache's small files. */
#include "cache/record.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/limits.h"
#include "platform/file.h"
#include "platform/inode.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every version starts with these. */
#define BEFORE_VERSION "{\"version\": "
#define AFTER_VERSION ", \"checksum\": \""

/* The head has a fixed length, so the checksum covers the content's own bytes and is verified before they are parsed.
 */
#define HEAD_FORMAT BEFORE_VERSION "%d" AFTER_VERSION "%s\", \"content\": "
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

/* 0 if the text does not start like a record. */
static long version_of(const char *text) {
    if (strncmp(text, BEFORE_VERSION, strlen(BEFORE_VERSION)) != 0)
        return 0;
    char *end;
    long version = strtol(text + strlen(BEFORE_VERSION), &end, 10);
    return strncmp(end, AFTER_VERSION, strlen(AFTER_VERSION)) == 0 ? version : 0;
}

/* `text` has a terminator after its `size` bytes. */
static rabbet_status decode(const char *text, size_t size, const char *path, json_t **out_content,
                            rabbet_error *error) {
    long version = version_of(text);
    if (version > 0 && version != CACHE_FORMAT_VERSION)
        return fail(error, RABBET_UNSUPPORTED, "'%s' has format version %ld, not %d", path, version,
                    CACHE_FORMAT_VERSION);
    size_t head_length = head_for("", 0).length;
    if (size > head_length + strlen(tail)) {
        const char *content = text + head_length;
        size_t length = size - head_length - strlen(tail);
        if (memcmp(text, head_for(content, length).text, head_length) == 0 &&
            memcmp(content + length, tail, strlen(tail)) == 0 &&
            json_read(content, length, 0, out_content, NULL) == RABBET_OUT_OF_MEMORY)
            return fail_memory(error);
    }
    return *out_content ? RABBET_OK : fail(error, RABBET_CORRUPT_METADATA, "'%s' is damaged", path);
}

static rabbet_status read_open(int file, const char *path, json_t **out_content, rabbet_error *error) {
    file_stamp stamp;
    TRY(file_get_stamp(file, path, &stamp, error));
    if (stamp.size > LIMIT_RECORD_BYTES)
        return fail(error, RABBET_CORRUPT_METADATA, "'%s' is too large", path);
    if (inode_is_exposed(file))
        return fail(error, RABBET_CORRUPT_METADATA, "other users can write '%s'", path);
    char *text = malloc(stamp.size + 1);
    if (!text)
        return fail_memory(error);
    text[stamp.size] = '\0';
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

char *record_encode(const json_t *content) {
    char *body = json_write(content, JSON_COMPACT);
    char *text = NULL;
    int size = body ? asprintf(&text, "%s%s%s", head_for(body, strlen(body)).text, body, tail) : -1;
    free(body);
    return size < 0 ? NULL : text;
}

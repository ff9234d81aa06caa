/* SHA-256 and XXH3. */
#include "base/digest.h"

#include <string.h>
#include <xxhash.h>
#if RABBET_HAVE_XXHASH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

static void write_hex(const unsigned char *bytes, size_t size, char *hex) {
    for (size_t i = 0; i < size; i++) {
        hex[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        hex[2 * i + 1] = "0123456789abcdef"[bytes[i] & 15];
    }
    hex[2 * size] = '\0';
}

void digest_begin(digest_state *state) {
    SHA256_Init(&state->sha);
}

void digest_add(digest_state *state, const void *bytes, size_t size) {
    SHA256_Update(&state->sha, bytes, size);
}

void digest_add_text(digest_state *state, const char *text) {
    digest_add(state, text, strlen(text) + 1);
}

digest digest_end(digest_state *state) {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    SHA256_Final(bytes, &state->sha);
    digest result;
    write_hex(bytes, sizeof bytes, result.hex);
    return result;
}

digest digest_of_pair(const char *first, const char *second) {
    digest_state state;
    digest_begin(&state);
    digest_add_text(&state, first);
    digest_add_text(&state, second);
    return digest_end(&state);
}

checksum checksum_of(const void *bytes, size_t size) {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes, size));
    checksum result;
    write_hex(canonical.digest, sizeof canonical.digest, result.hex);
    return result;
}

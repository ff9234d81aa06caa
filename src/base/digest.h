/* SHA-256, which names things, and XXH3, which detects damage. Both as hexadecimal text. */
#ifndef RABBET_BASE_DIGEST_H
#define RABBET_BASE_DIGEST_H

#include <stddef.h>

/* The plain SHA256 calls read no configuration file and load no provider. That keeps the library a guest, and saves
 * a warm open two milliseconds. */
#define OPENSSL_API_COMPAT 0x10100000L
#include <openssl/sha.h>

typedef struct digest {
    char hex[2 * SHA256_DIGEST_LENGTH + 1];
} digest;

typedef struct digest_state {
    SHA256_CTX sha;
} digest_state;

void digest_begin(digest_state *state);
void digest_add(digest_state *state, const void *bytes, size_t size);
/** Includes the terminator, so that neighbouring strings cannot run together. */
void digest_add_text(digest_state *state, const char *text);
digest digest_end(digest_state *state);

digest digest_of_pair(const char *first, const char *second);

typedef struct checksum {
    char hex[33];
} checksum;

checksum checksum_of(const void *bytes, size_t size);

#endif

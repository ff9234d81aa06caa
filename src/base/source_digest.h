/* The identity of this rabbet's code. */
#ifndef RABBET_BASE_SOURCE_DIGEST_H
#define RABBET_BASE_SOURCE_DIGEST_H

/**
 * The SHA-256 of every source file of the library, which the build works out. It is part of each cache key, so a change
 * to what a compile makes cannot leave old entries in use, whichever file the change is in.
 */
extern const char source_digest[];

#endif

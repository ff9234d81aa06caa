/* The files that people pass in place of a model, its weights or a tensor. */
#ifndef RABBET_FORMATS_IMPOSTOR_H
#define RABBET_FORMATS_IMPOSTOR_H

#include "platform/file.h"

/** A sentence that says what the file really is and what to do; NULL if it is nothing that we know. */
const char *impostor_explain(mapping file);

/** Whether it is what a failed download leaves: a Git LFS pointer or a web page. Raw weights never look like these. */
bool impostor_is_placeholder(mapping file);

bool file_has_magic(mapping file, size_t offset, const char *magic);

/** The file without UTF-8's mark, which Windows puts before text. */
mapping file_skip_byte_order_mark(mapping file);

/** Whether it is all printable ASCII and white space, after any such mark. */
bool file_is_plain_text(mapping file);

#endif

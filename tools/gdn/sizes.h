/* What the sizes of a data folder's files say of it. */
#ifndef RABBET_TOOLS_GDN_SIZES_H
#define RABBET_TOOLS_GDN_SIZES_H

#include "gdn/data.h"

/** Completes the folder's sizes from the bytes in each file. Fails unless every file has the size that they give it. */
rabbet_status gdn_sizes_of_files(const gdn_folder *folder, const size_t file_sizes[GDN_PART_COUNT],
                                 gdn_sizes *out_sizes, rabbet_error *error);

#endif

/* Temporary folders that do not outlast their process for long, even if it is killed. */
#ifndef RABBET_PLATFORM_SCRATCH_H
#define RABBET_PLATFORM_SCRATCH_H

#include "rabbet/error.h"

#include <stdint.h>

/** Zero is no folder. */
typedef struct scratch_folder {
    char *path;
    /** Its lock tells a sweep that the folder's process is alive. */
    int hold;
    /** The fork generation of the process that made it. A child leaves its parent's folder in place. */
    uint32_t generation;
} scratch_folder;

/** Sweeps, then makes a new private folder in the system's place for temporary files. */
rabbet_status scratch_make(scratch_folder *out_folder, rabbet_error *error);

void scratch_remove(scratch_folder *folder);

/** Removes the folders that this user's dead processes left. */
void scratch_sweep(void);

#endif

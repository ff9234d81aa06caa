/* Telling images and sounds from tensor files. The command decodes them. */
#ifndef RABBET_TOOLS_FILES_MEDIA_H
#define RABBET_TOOLS_FILES_MEDIA_H

#include "platform/file.h"

typedef enum media_kind {
    MEDIA_NONE,
    MEDIA_IMAGE,
    MEDIA_SOUND,
} media_kind;

/** By content; and by the extension of `path`, so that a damaged file or an odd format is not taken for raw bytes. */
media_kind media_recognise(const char *path, mapping file);

/** How a camera says that an image is to be turned: Exif's number from 1 to 8, where 1 is not at all. */
unsigned image_orientation(mapping file);

bool image_is_jpeg_or_png(mapping file);

/** Whether an input's name says that it takes what is computed from a sound or an image, such as a spectrogram. */
bool port_is_named_for_features(const char *name);

#endif

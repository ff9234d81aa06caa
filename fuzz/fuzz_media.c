/* The marks of images and sounds, and Exif. */
#include "harness.h"

#include "files/media.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    unsigned orientation = image_orientation(file);
    require(orientation >= 1 && orientation <= 8);
    require(media_recognise("file", file) <= MEDIA_SOUND);
    return 0;
}

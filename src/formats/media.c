/* The marks of images and sounds, and Exif's orientation. */
#include "formats/media.h"

#include "base/checked.h"
#include "formats/impostor.h"

#include <string.h>
#include <strings.h>

static const struct {
    media_kind kind;
    const char *start;
    size_t offset;
    /** Must also be at `offset`. */
    const char *mark;
} marks[] = {
    {MEDIA_IMAGE, "\xff\xd8\xff", 0, ""}, {MEDIA_IMAGE, "\x89PNG\r\n", 0, ""}, {MEDIA_IMAGE, "GIF8", 5, "a"},
    {MEDIA_IMAGE, "RIFF", 8, "WEBP"},     {MEDIA_IMAGE, "", 4, "ftyp"},        {MEDIA_SOUND, "RIFF", 8, "WAVE"},
    {MEDIA_SOUND, "RF64", 8, "WAVE"},     {MEDIA_SOUND, "FORM", 8, "AIF"},     {MEDIA_SOUND, "fLaC", 0, ""},
    {MEDIA_SOUND, "OggS", 0, ""},
};

static const char *const extensions[][13] = {
    [MEDIA_IMAGE] = {"jpg", "jpeg", "png", "bmp", "gif", "ppm", "pgm", "tif", "tiff", "webp", "heic", "avif"},
    [MEDIA_SOUND] = {"wav", "flac", "ogg", "opus", "mp3", "m4a", "aac", "aif", "aiff"},
};

static media_kind kind_by_name(const char *path) {
    const char *dot = strrchr(path, '.');
    for (media_kind kind = MEDIA_IMAGE; dot && kind <= MEDIA_SOUND; kind++)
        for (const char *const *extension = extensions[kind]; *extension; extension++)
            if (strcasecmp(dot + 1, *extension) == 0)
                return kind;
    return MEDIA_NONE;
}

static uint32_t read_number(mapping part, size_t offset, size_t size, bool is_big_endian) {
    uint32_t value = 0;
    for (size_t i = 0; offset <= part.size && size <= part.size - offset && i < size; i++)
        value = value << 8 | part.bytes[offset + (is_big_endian ? i : size - 1 - i)];
    return value;
}

media_kind media_recognise(const char *path, mapping file) {
    if (file_has_magic(file, 0, "BM") && read_number(file, 2, 4, false) == file.size)
        return MEDIA_IMAGE;
    if (file_has_magic(file, 4, "ftypM4A"))
        return MEDIA_SOUND;
    for (size_t i = 0; file.size && i < COUNT_OF(marks); i++)
        if (file_has_magic(file, 0, marks[i].start) && file_has_magic(file, marks[i].offset, marks[i].mark))
            return marks[i].kind;
    /* A web page or an LFS pointer under an image's name has a better explanation elsewhere. */
    return impostor_explain(file) ? MEDIA_NONE : kind_by_name(path);
}

static unsigned orientation_in(mapping tiff) {
    enum {
        ENTRY_BYTES = 12,
        ORIENTATION_TAG = 0x112
    };
    bool is_big_endian = file_has_magic(tiff, 0, "MM");
    size_t table = read_number(tiff, 4, 4, is_big_endian);
    for (size_t i = 0, count = read_number(tiff, table, 2, is_big_endian); i < count; i++) {
        size_t entry = table + 2 + i * ENTRY_BYTES;
        uint32_t value = read_number(tiff, entry + 8, 2, is_big_endian);
        if (read_number(tiff, entry, 2, is_big_endian) == ORIENTATION_TAG && value >= 1 && value <= 8)
            return value;
    }
    return 1;
}

unsigned jpeg_orientation(mapping file) {
    enum {
        EXIF_MARKER = 0xffe1,
        SCAN_MARKER = 0xffda,
        /** The marker, the length, and "Exif" with two zeros. */
        BEFORE_TIFF = 10
    };
    for (size_t at = 2; file_has_magic(file, 0, "\xff\xd8") && at + BEFORE_TIFF <= file.size;) {
        uint32_t marker = read_number(file, at, 2, true);
        size_t size = size_min(2 + read_number(file, at + 2, 2, true), file.size - at);
        if (marker >> 8 != 0xff || marker == SCAN_MARKER)
            break;
        if (marker == EXIF_MARKER && size >= BEFORE_TIFF && file_has_magic(file, at + 4, "Exif"))
            return orientation_in((mapping){file.bytes + at + BEFORE_TIFF, size - BEFORE_TIFF});
        at += size;
    }
    return 1;
}

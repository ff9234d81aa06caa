/* The marks of images and sounds, and Exif's orientation. */
#include "files/media.h"

#include "base/checked.h"
#include "base/text.h"
#include "formats/impostor.h"

#include <string.h>
#include <strings.h>

#define JPEG_START "\xff\xd8\xff"
#define PNG_START "\x89PNG\r\n"

#define MARK(offset, text) offset, text, sizeof(text) - 1
static const struct {
    media_kind kind;
    const char *start;
    /** These bytes must be there too. */
    size_t offset;
    const char *mark;
    size_t mark_size;
} marks[] = {
    {MEDIA_IMAGE, JPEG_START, MARK(0, "")}, {MEDIA_IMAGE, PNG_START, MARK(0, "")},
    {MEDIA_IMAGE, "GIF8", MARK(5, "a")},    {MEDIA_IMAGE, "RIFF", MARK(8, "WEBP")},
    {MEDIA_IMAGE, "II", MARK(2, "*\0")},    {MEDIA_IMAGE, "MM", MARK(2, "\0*")},
    {MEDIA_IMAGE, "P5\n", MARK(0, "")},     {MEDIA_IMAGE, "P6\n", MARK(0, "")},
    {MEDIA_SOUND, "RIFF", MARK(8, "WAVE")}, {MEDIA_SOUND, "RF64", MARK(8, "WAVE")},
    {MEDIA_SOUND, "FORM", MARK(8, "AIF")},  {MEDIA_SOUND, "fLaC", MARK(0, "")},
    {MEDIA_SOUND, "OggS", MARK(0, "")},     {MEDIA_SOUND, "ID3", MARK(4, "\0")},
    {MEDIA_SOUND, ".snd", MARK(0, "")},     {MEDIA_SOUND, "caff", MARK(4, "\0")},
    {MEDIA_SOUND, "NIST_1A", MARK(0, "")},  {MEDIA_SOUND, "\x1a\x45\xdf\xa3", MARK(0, "")},
    {MEDIA_SOUND, "", MARK(4, "ftypM4A")},
};

static const char *const extensions[][20] = {
    [MEDIA_IMAGE] = {"jpg", "jpeg", "png", "bmp", "gif", "ppm", "pgm", "pbm", "pnm", "tga", "tif", "tiff", "webp",
                     "heic", "avif", "jxl"},
    [MEDIA_SOUND] = {"wav", "flac", "ogg", "oga", "opus", "mp3", "m4a", "aac", "aif", "aiff", "au", "caf", "w64", "sph",
                     "webm", "wma"},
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
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (file.size > marks[i].offset + marks[i].mark_size && file_has_magic(file, 0, marks[i].start) &&
            memcmp(file.bytes + marks[i].offset, marks[i].mark, marks[i].mark_size) == 0)
            return marks[i].kind;
    /* HEIC, AVIF and most of M4A share this container. */
    if (file_has_magic(file, 4, "ftyp"))
        return kind_by_name(path) == MEDIA_SOUND ? MEDIA_SOUND : MEDIA_IMAGE;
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

static unsigned jpeg_orientation(mapping file) {
    enum {
        EXIF_MARKER = 0xffe1,
        SCAN_MARKER = 0xffda,
        /** The marker, the length, and "Exif" with two zeros. */
        BEFORE_TIFF = 10
    };
    for (size_t at = 2; at + BEFORE_TIFF <= file.size;) {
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

static unsigned png_orientation(mapping file) {
    enum {
        SIGNATURE_BYTES = 8,
        /** A chunk has its length and its name, its data, and a checksum. */
        BEFORE_DATA = 8,
        AROUND_DATA = 12
    };
    for (size_t at = SIGNATURE_BYTES, size; at + AROUND_DATA <= file.size; at += AROUND_DATA + size) {
        size = size_min(read_number(file, at, 4, true), file.size - at - AROUND_DATA);
        if (file_has_magic(file, at + 4, "eXIf"))
            return orientation_in((mapping){file.bytes + at + BEFORE_DATA, size});
    }
    return 1;
}

unsigned image_orientation(mapping file) {
    return file_has_magic(file, 0, JPEG_START)  ? jpeg_orientation(file)
           : file_has_magic(file, 0, PNG_START) ? png_orientation(file)
                                                : 1;
}

bool image_is_jpeg_or_png(mapping file) {
    return file_has_magic(file, 0, JPEG_START) || file_has_magic(file, 0, PNG_START);
}

bool port_is_named_for_features(const char *name) {
    static const char *const parts[] = {"spectro", "feat", "fbank", "mfcc", "logmel", "melspec"};
    bool found = name_has_word(name, "mel") || name_has_word(name, "mels") || name_has_word(name, "spec");
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        found |= strcasestr(name, parts[i]) != NULL;
    return found;
}

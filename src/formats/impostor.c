/* The files that people pass in place of a model, its weights or a tensor. */
#include "formats/impostor.h"

#include "base/checked.h"

#include <string.h>
#include <strings.h>

static const char lfs_magic[] = "version https://git-lfs";
static const char checkpoint[] =
    "the file is a PyTorch checkpoint; export a model with torch.onnx.export, or save a tensor with numpy.save";
static const char pickle[] =
    "the file is a Python pickle, such as a PyTorch checkpoint; export a model to ONNX, or use numpy.save";

/* The first match wins. */
static const struct {
    size_t offset;
    const char *magic;
    /** Must also occur near the start, or be NULL. */
    const char *marker;
    const char *explanation;
} impostors[] = {
    {0, lfs_magic, NULL, "the file is a Git LFS pointer, not the data; fetch it with 'git lfs pull'"},
    {0, "PK\x03\x04", "data.pkl", checkpoint},
    {0, "PK\x03\x04", "/code/", checkpoint},
    /* TorchScript and torch.export write the weights first. */
    {0, "PK\x03\x04", "/data/0", checkpoint},
    {0, "PK\x03\x04", "/data/weights/", checkpoint},
    {0, "PK\x03\x04", ".npy", "the file is a NumPy .npz archive; save each array with numpy.save"},
    {0, "PK\x03\x04", NULL, "the file is a zip archive; unpack it first"},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", NULL, checkpoint},
    {0, "\x80\x02", "torch", checkpoint},
    {0, "\x80\x04\x95", NULL, pickle},
    {0, "\x80\x05\x95", NULL, pickle},
    {0, "\x93NUMPY", NULL, "the file is a NumPy array"},
    {0, "\x1f\x8b\x08", NULL, "the file is compressed with gzip; unpack it first"},
    {0, "\x89HDF\r\n", NULL, "the file is HDF5, such as a Keras checkpoint; export the model to ONNX"},
    {0, "\x89PNG\r\n", NULL, "the file is a PNG image"},
    {0, "\xff\xd8\xff", "JFIF", "the file is a JPEG image"},
    {0, "\xff\xd8\xff", "Exif", "the file is a JPEG image"},
    {0, "RIFF", "WAVE", "the file is WAV audio"},
    {0, "fLaC", NULL, "the file is FLAC audio"},
    {0, "GGUF", NULL, "the file is a GGUF model, which rabbet does not run"},

    {8, "{\"", "data_offsets", "the file is safetensors: weights without a graph; export the model to ONNX"},
};

enum {
    LOOK_BYTES = 4096
};

bool file_has_magic(mapping file, size_t offset, const char *magic) {
    return file.size >= offset + strlen(magic) && memcmp(file.bytes + offset, magic, strlen(magic)) == 0;
}

mapping file_skip_byte_order_mark(mapping file) {
    return file_has_magic(file, 0, "\xef\xbb\xbf") ? (mapping){file.bytes + 3, file.size - 3} : file;
}

bool file_is_plain_text(mapping file) {
    file = file_skip_byte_order_mark(file);
    for (size_t i = 0; i < file.size; i++) {
        uint8_t byte = file.bytes[i];
        if ((byte < ' ' || byte > '~') && byte != '\t' && byte != '\r' && byte != '\n')
            return false;
    }
    return true;
}

static bool is_html(mapping file) {
    char start[512] = "";
    memcpy(start, file.bytes, size_min(file.size, sizeof start - 1));
    const char *tag = start + strspn(start, "\xef\xbb\xbf \t\r\n");
    return tag[0] == '<' && (strcasestr(tag, "<!doctype html") || strcasestr(tag, "<html"));
}

bool impostor_is_placeholder(mapping file) {
    return file.size && (file_has_magic(file, 0, lfs_magic) || is_html(file));
}

const char *impostor_explain(mapping file) {
    if (file.size == 0)
        return "the file is empty";
    if (is_html(file))
        return "the file is an HTML page; download the file itself (on Hugging Face, from /resolve/, not /blob/)";
    for (size_t i = 0; i < COUNT_OF(impostors); i++) {
        const char *marker = impostors[i].marker;
        if (file_has_magic(file, impostors[i].offset, impostors[i].magic) &&
            (!marker || memmem(file.bytes, size_min(file.size, LOOK_BYTES), marker, strlen(marker))))
            return impostors[i].explanation;
    }
    return NULL;
}

/* Shared libraries, on macOS. */
#include "platform/library.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/system.h"

#include <dlfcn.h>
#include <mach-o/dyld.h>
#include <mach-o/loader.h>
#include <mach-o/nlist.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static rabbet_status open_path(const char *path, void **out_library, path_buffer *out_path, rabbet_error *error) {
    *out_library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!*out_library)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "%s", dlerror());
    /* The system's own libraries are in dyld's shared cache, and have no file to resolve. */
    return path_resolve(out_path, path, NULL) == RABBET_OK ? RABBET_OK : path_format(out_path, error, "%s", path);
}

static rabbet_status spell_path(const char *folder, const char *name, path_buffer *out_path, rabbet_error *error) {
    const char *suffix = strstr(name, ".so");
    return suffix ? path_format(out_path, error, "%s/%.*s%s" LIBRARY_SUFFIX, folder, (int)(suffix - name), name,
                                suffix + strlen(".so"))
                  : path_format(out_path, error, "%s/%s", folder, name);
}

/* Given a bare name, dyld would also look in the working directory. */
rabbet_status library_open(const char *path, void **out_library, path_buffer *out_path, rabbet_error *error) {
    static const char *const folders[] = {"/opt/homebrew/lib", "/usr/local/lib", "/usr/lib"};
    if (path[0] == '/')
        return open_path(path, out_library, out_path, error);
    *out_library = NULL;
    rabbet_status status = RABBET_BACKEND_UNAVAILABLE;
    for (size_t i = 0; i < COUNT_OF(folders) && status != RABBET_OK; i++) {
        path_buffer candidate;
        TRY(spell_path(folders[i], path, &candidate, error));
        status = open_path(candidate.text, out_library, out_path, error);
        /* Why a library that is there does not load says more than the absence of the next. */
        if (access(candidate.text, F_OK) == 0)
            break;
    }
    return status;
}

bool system_find_image(const void *address, path_buffer *out_path) {
    Dl_info symbol;
    return dladdr(address, &symbol) && path_resolve(out_path, symbol.dli_fname, NULL) == RABBET_OK;
}

/* A loaded Mach-O file. */
typedef struct image {
    const struct mach_header_64 *header;
    uintptr_t slide;
    const struct nlist_64 *symbols;
    const char *names;
    /** The symbol behind each pointer to an import. */
    const uint32_t *imports;
} image;

/* Mach-O describes memory in integers. */
static void *at_address(uintptr_t address) {
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Nothing leads from a handle to its image, but opening an image again gives the same handle. */
static bool find_image(void *library, image *out_image) {
    for (uint32_t i = _dyld_image_count(); i--;) {
        const char *name = _dyld_get_image_name(i);
        void *handle = name ? dlopen(name, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD) : NULL;
        if (handle)
            dlclose(handle);
        if (handle == library) {
            *out_image = (image){.header = (const void *)_dyld_get_image_header(i),
                                 .slide = (uintptr_t)_dyld_get_image_vmaddr_slide(i)};
            return out_image->header != NULL;
        }
    }
    return false;
}

/* The first load command of this kind after `previous`, which may be NULL. */
static const void *next_command(const image *file, uint32_t kind, const void *previous) {
    const struct load_command *command = (const void *)(file->header + 1);
    for (uint32_t i = 0; i < file->header->ncmds; i++) {
        if (command->cmd == kind && (uintptr_t)command > (uintptr_t)previous)
            return command;
        command = (const void *)((const char *)command + command->cmdsize);
    }
    return NULL;
}

static bool find_tables(image *file) {
    const struct symtab_command *symbols = next_command(file, LC_SYMTAB, NULL);
    const struct dysymtab_command *dynamic = next_command(file, LC_DYSYMTAB, NULL);
    const struct segment_command_64 *segment = next_command(file, LC_SEGMENT_64, NULL);
    while (segment && strncmp(segment->segname, SEG_LINKEDIT, sizeof segment->segname) != 0)
        segment = next_command(file, LC_SEGMENT_64, segment);
    if (!symbols || !dynamic || !dynamic->nindirectsyms || !segment)
        return false;
    uintptr_t base = file->slide + segment->vmaddr - segment->fileoff;
    file->symbols = at_address(base + symbols->symoff);
    file->names = at_address(base + symbols->stroff);
    file->imports = at_address(base + dynamic->indirectsymoff);
    return true;
}

static bool write_slot(uintptr_t slot, bool read_only, void (*replacement)(void)) {
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = at_address(slot & ~(page_size - 1));
    if (mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n((uintptr_t *)at_address(slot), (uintptr_t)replacement, __ATOMIC_RELEASE);
    if (read_only)
        mprotect(page, page_size, PROT_READ);
    return true;
}

static bool redirect_in(const image *file, const struct section_64 *section, bool read_only, const char *symbol,
                        void (*replacement)(void)) {
    uint32_t type = section->flags & SECTION_TYPE;
    if (type != S_LAZY_SYMBOL_POINTERS && type != S_NON_LAZY_SYMBOL_POINTERS)
        return false;
    bool redirected = false;
    for (size_t i = 0; i < section->size / sizeof(void *); i++) {
        uint32_t index = file->imports[section->reserved1 + i];
        if (index & (INDIRECT_SYMBOL_LOCAL | INDIRECT_SYMBOL_ABS))
            continue;
        const char *name = file->names + file->symbols[index].n_un.n_strx;
        if (name[0] == '_' && strcmp(name + 1, symbol) == 0)
            redirected |= write_slot(file->slide + section->addr + i * sizeof(void *), read_only, replacement);
    }
    return redirected;
}

bool library_redirect_import(void *library, const char *symbol, void (*replacement)(void)) {
    image file;
    if (!find_image(library, &file) || !find_tables(&file))
        return false;
    bool redirected = false;
    for (const struct segment_command_64 *segment = NULL; (segment = next_command(&file, LC_SEGMENT_64, segment));) {
        const struct section_64 *sections = (const void *)(segment + 1);
        for (uint32_t i = 0; i < segment->nsects; i++)
            redirected |= redirect_in(&file, &sections[i], segment->flags & SG_READ_ONLY, symbol, replacement);
    }
    return redirected;
}

void *library_find_loaded(const char *name) {
    for (uint32_t i = 0; i < _dyld_image_count(); i++) {
        const char *path = _dyld_get_image_name(i);
        if (path && strcmp(path_last_part(path), name) == 0)
            return dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    }
    return NULL;
}

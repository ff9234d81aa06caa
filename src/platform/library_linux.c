/* Shared libraries, on Linux. */
#include "platform/library.h"

#include "base/error.h"
#include "platform/system.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static const struct link_map *link_map_of(void *library) {
    struct link_map *map = NULL;
    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map : NULL;
}

rabbet_status library_open(const char *path, void **out_library, path_buffer *out_path, rabbet_error *error) {
    *out_library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    const struct link_map *map = *out_library ? link_map_of(*out_library) : NULL;
    if (!map)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "%s", dlerror());
    return path_resolve(out_path, map->l_name, error);
}

bool system_find_image(const void *address, path_buffer *out_path) {
    Dl_info symbol;
    struct link_map *map = NULL;
    return dladdr1(address, &symbol, (void **)&map, RTLD_DL_LINKMAP) &&
           path_resolve(out_path, map->l_name[0] ? map->l_name : "/proc/self/exe", NULL) == RABBET_OK;
}

/* ELF describes memory in integers. */
static void *at_address(uintptr_t address) {
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static uintptr_t dynamic_value(const struct link_map *map, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

static const void *dynamic_table(const struct link_map *map, Elf64_Sxword tag) {
    /* glibc relocates these entries where the section is writable, and not elsewhere. */
    uintptr_t value = dynamic_value(map, tag);
    return at_address(value && value < map->l_addr ? value + map->l_addr : value);
}

typedef struct protection_query {
    uintptr_t page;
    bool read_only;
} protection_query;

static int find_read_only_range(struct dl_phdr_info *object, size_t size, void *user) {
    (void)size;
    protection_query *query = user;
    uintptr_t page_mask = ~(getauxval(AT_PAGESZ) - 1);
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO && query->page >= (start & page_mask) &&
            query->page < ((start + segment->p_memsz) & page_mask))
            query->read_only = true;
    }
    return query->read_only;
}

static bool write_slot(uintptr_t slot, void (*replacement)(void)) {
    size_t page_size = getauxval(AT_PAGESZ);
    protection_query query = {.page = slot & ~(page_size - 1)};
    dl_iterate_phdr(find_read_only_range, &query);
    if (query.read_only && mprotect(at_address(query.page), page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n((uintptr_t *)at_address(slot), (uintptr_t)replacement, __ATOMIC_RELEASE);
    if (query.read_only)
        mprotect(at_address(query.page), page_size, PROT_READ);
    return true;
}

static bool redirect_in(const struct link_map *map, const Elf64_Rela *relocations, size_t first, size_t size,
                        const char *symbol, void (*replacement)(void)) {
    const Elf64_Sym *symbols = dynamic_table(map, DT_SYMTAB);
    const char *names = dynamic_table(map, DT_STRTAB);
    bool redirected = false;
    for (size_t i = first; relocations && symbols && names && i < size / sizeof *relocations; i++) {
        size_t index = ELF64_R_SYM(relocations[i].r_info);
        if (index && strcmp(names + symbols[index].st_name, symbol) == 0)
            redirected |= write_slot(map->l_addr + relocations[i].r_offset, replacement);
    }
    return redirected;
}

bool library_redirect_import(void *library, const char *symbol, void (*replacement)(void)) {
    const struct link_map *map = link_map_of(library);
    if (!map)
        return false;
    bool calls =
        redirect_in(map, dynamic_table(map, DT_JMPREL), 0, dynamic_value(map, DT_PLTRELSZ), symbol, replacement);
    /* The first DT_RELACOUNT entries name no symbol. */
    bool addresses = redirect_in(map, dynamic_table(map, DT_RELA), dynamic_value(map, DT_RELACOUNT),
                                 dynamic_value(map, DT_RELASZ), symbol, replacement);
    return calls || addresses;
}

typedef struct library_search {
    const char *name;
    path_buffer found;
} library_search;

static int note_if_named(struct dl_phdr_info *library, size_t size, void *user) {
    (void)size;
    library_search *search = user;
    return strcmp(path_last_part(library->dlpi_name), search->name) == 0 &&
           path_format(&search->found, NULL, "%s", library->dlpi_name) == RABBET_OK;
}

void *library_find_loaded(const char *name) {
    library_search search = {.name = name};
    return dl_iterate_phdr(note_if_named, &search) ? dlopen(search.found.text, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

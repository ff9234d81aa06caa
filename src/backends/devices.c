/* Finding and naming devices. */
#include "backends/devices.h"

#include "base/error.h"
#include "base/text.h"

#include <strings.h>

static void add_name(const char **names, rabbet_backend_info *info, const char *name) {
    if (!text_in_list(name, names))
        names[info->device_count++] = name;
}

static rabbet_status list_names(backend *vendor, rabbet_error *error) {
    const char *const *certain = vendor->identity->devices;
    size_t most = 1;
    for (size_t i = 0; certain[i]; i++)
        most++;
    for (size_t i = 0; vendor->devices[i]; i++)
        most += 2;
    const char **names = arena_array(&vendor->memory, most, sizeof *names);
    if (!names)
        return fail_memory(error);
    vendor->info = (rabbet_backend_info){.struct_size = sizeof vendor->info,
                                         .version = vendor->identity->version,
                                         .path = vendor->library_path.text,
                                         .devices = names};
    for (size_t i = 0; certain[i]; i++)
        add_name(names, &vendor->info, certain[i]);
    for (size_t i = 0; vendor->devices[i]; i++)
        add_name(names, &vendor->info, vendor->devices[i]->kind);
    for (size_t i = 0; vendor->devices[i]; i++)
        add_name(names, &vendor->info, vendor->devices[i]->name);
    return RABBET_OK;
}

/* A search that fails has found nothing, and the CPU is still there. */
static rabbet_status search(backend *vendor, rabbet_error *error) {
    static const rabbet_backend_device *const none[] = {NULL};
    rabbet_status status = RABBET_OK;
    pthread_mutex_lock(&vendor->lock);
    if (!vendor->info.devices) {
        fork_delay_begin();
        if (!vendor->devices &&
            (!vendor->table.find_devices ||
             vendor->table.find_devices(vendor->runtime, &vendor->devices, &vendor->search_note) != RABBET_OK))
            vendor->devices = none;
        status = list_names(vendor, error);
        fork_delay_end();
    }
    pthread_mutex_unlock(&vendor->lock);
    return status;
}

rabbet_status backend_describe(backend *vendor, const rabbet_backend_info **out_info, rabbet_error *error) {
    TRY(search(vendor, error));
    *out_info = &vendor->info;
    return RABBET_OK;
}

static const rabbet_backend_device *find_among(const rabbet_backend_device *const *devices, const char *name) {
    for (size_t i = 0; devices[i]; i++)
        if (strcasecmp(devices[i]->name, name) == 0)
            return devices[i];
    for (size_t i = 0; devices[i]; i++)
        if (strcasecmp(devices[i]->kind, name) == 0)
            return devices[i];
    return NULL;
}

rabbet_status backend_find_device(backend *vendor, const char *name, rabbet_backend_device *out_device,
                                  rabbet_error *error) {
    for (const char *const *certain = vendor->identity->devices; *certain; certain++) {
        *out_device = (rabbet_backend_device){sizeof *out_device, *certain, *certain, ""};
        if (strcasecmp(*certain, name) == 0)
            return RABBET_OK;
    }
    TRY(search(vendor, error));
    const rabbet_backend_device *found = find_among(vendor->devices, name);
    if (found) {
        *out_device = *found;
        return RABBET_OK;
    }
    char names[512] = "";
    for (size_t i = 0; i < vendor->info.device_count; i++)
        text_append_item(names, sizeof names, vendor->info.devices[i]);
    const char *note = vendor->search_note.message;
    return fail(error, RABBET_UNSUPPORTED, "%s has no device '%.200s'; it has %s%s%s%s", vendor->table.name, name,
                names, note[0] ? " (" : "", note, note[0] ? ")" : "");
}

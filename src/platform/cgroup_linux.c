/* Finding this process's control groups, and reading their limits. */
#include "platform/cgroup.h"

#include "base/checked.h"
#include "base/text.h"
#include "platform/folder.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct group {
    bool is_version_1;
    path_buffer folder;
    /** The length of the start of `folder` at which the hierarchy is mounted. Groups above that cannot be seen. */
    size_t mount_length;
} group;

static FILE *open_in(const char *folder, const char *name) {
    path_buffer path;
    return path_format(&path, NULL, "%s/%s", folder, name) == RABBET_OK ? fopen(path.text, "re") : NULL;
}

/* The number in a column of the first line that starts with `label`. Words such as "max" and "-1" give UINT64_MAX. */
static uint64_t read_limit(const group *place, const char *name, const char *label, size_t column) {
    FILE *file = open_in(place->folder.text, name);
    if (!file)
        return UINT64_MAX;
    char line[256];
    char *rest = NULL;
    while (!rest && fgets(line, sizeof line, file))
        rest = strncmp(line, label, strlen(label)) == 0 ? line : NULL;
    fclose(file);
    for (size_t i = 0; i < column; i++)
        strsep(&rest, " ");
    return rest && isdigit((unsigned char)rest[0]) ? strtoull(rest, NULL, 10) : UINT64_MAX;
}

/* A line is "ID:CONTROLLERS:PATH". A controller that no line of version 1 names belongs to version 2, whose ID is 0. */
static bool find_membership(const char *root, const char *controller, path_buffer *out_path, bool *out_is_version_1) {
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    *out_is_version_1 = false;
    while (!*out_is_version_1 && getline(&line, &capacity, file) > 0) {
        char *rest = line;
        const char *id = strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        *out_is_version_1 = rest && text_find_word(controllers, controller);
        if (rest && (*out_is_version_1 || strcmp(id, "0") == 0))
            found = path_format(out_path, NULL, "%s", strsep(&rest, "\n")) == RABBET_OK;
    }
    free(line);
    fclose(file);
    return found;
}

/* The kernel writes spaces and backslashes in a mount's paths as three octal digits. */
static char *unescape(char *text) {
    char *end = text;
    for (const char *next = text; *next; end++) {
        bool escaped = next[0] == '\\' && strspn(next + 1, "01234567") >= 3;
        *end = (char)(escaped ? (next[1] - '0') * 64 + (next[2] - '0') * 8 + (next[3] - '0') : next[0]);
        next += escaped ? 4 : 1;
    }
    *end = '\0';
    return text;
}

/* A line is "ID PARENT DEVICE TOP MOUNT_POINT ... - TYPE SOURCE OPTIONS", where TOP is the group that is mounted. In a
 * container that is often the container's own. */
static bool mount_shows_group(char *line, const char *root, const char *controller, const char *path, group *place) {
    const char *type = place->is_version_1 ? " - cgroup " : " - cgroup2 ";
    const char *tail = strstr(line, type);
    if (!tail || (place->is_version_1 && !text_find_word(strrchr(tail, ' '), controller)))
        return false;
    char *fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line)
        return false;
    const char *top = unescape(fields[3]);
    const char *mount_point = unescape(fields[4]);
    size_t top_length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(path, top, top_length) != 0 || (path[top_length] && path[top_length] != '/'))
        return false;
    /* A path that climbs leads out of the process's cgroup namespace, to a group that this mount does not hold. */
    const char *below = strcmp(path, "/") == 0 ? "" : path + top_length;
    if (strncmp(below, "/../", 4) == 0 || strcmp(below, "/..") == 0)
        return false;
    place->mount_length = strlen(root) + strlen(mount_point);
    return path_format(&place->folder, NULL, "%s%s%s", root, mount_point, below) == RABBET_OK &&
           access(place->folder.text, F_OK) == 0;
}

static bool find_group(const char *root, const char *controller, group *out_group) {
    path_buffer path;
    if (!find_membership(root, controller, &path, &out_group->is_version_1))
        return false;
    FILE *file = open_in(root, "proc/self/mountinfo");
    if (!file)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    while (!found && getline(&line, &capacity, file) > 0)
        found = mount_shows_group(line, root, controller, path.text, out_group);
    free(line);
    fclose(file);
    return found;
}

static uint64_t find_tightest(const char *root, const char *controller, uint64_t (*read_own)(const group *)) {
    group place;
    if (!find_group(root, controller, &place))
        return UINT64_MAX;
    uint64_t tightest = read_own(&place);
    while (strlen(place.folder.text) > place.mount_length) {
        path_to_parent(&place.folder);
        uint64_t own = read_own(&place);
        tightest = own < tightest ? own : tightest;
    }
    return tightest;
}

static uint64_t read_cpus(const group *place) {
    uint64_t quota = read_limit(place, place->is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", "", 0);
    if (!quota || quota == UINT64_MAX)
        return UINT64_MAX;
    uint64_t period =
        place->is_version_1 ? read_limit(place, "cpu.cfs_period_us", "", 0) : read_limit(place, "cpu.max", "", 1);
    return period && period != UINT64_MAX ? (quota - 1) / period + 1 : UINT64_MAX;
}

/* Version 1 also tells the limits of the groups above the mount, which a container cannot see. */
static uint64_t read_memory(const group *place) {
    if (!place->is_version_1)
        return read_limit(place, "memory.max", "", 0);
    uint64_t limit = read_limit(place, "memory.stat", "hierarchical_memory_limit ", 1);
    if (limit == UINT64_MAX)
        limit = read_limit(place, "memory.limit_in_bytes", "", 0);
    /* It writes no limit as the most whole pages that fit 63 bits. */
    return limit < UINT64_C(1) << 62 ? limit : UINT64_MAX;
}

uint64_t cgroup_cpu_limit(const char *root) {
    return find_tightest(root, "cpu", read_cpus);
}

uint64_t cgroup_memory_limit(const char *root) {
    return find_tightest(root, "memory", read_memory);
}

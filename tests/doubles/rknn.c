/* A strict stand-in for librknnrt. The CPU and the device each have a copy of all memory, which starts as poison.
 *
 * With BARE_RUNTIME it exports only what every release has.
 */
#include "doubles/rknn.h"
#include "doubles/rknn_model.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define DECLARE_EXPORTED(result, name, ...) EXPORTED result rknn_##name(__VA_ARGS__);
RK_FUNCTIONS(DECLARE_EXPORTED)
#ifdef BARE_RUNTIME
EXPORTED const char rknn_banner[] = "librknnrt version: 1.4.0 (stand-in)";
#define DECLARE_HIDDEN(result, name, ...) result rknn_##name(__VA_ARGS__);
RK_OPTIONAL_FUNCTIONS(DECLARE_HIDDEN)
#else
EXPORTED const char rknn_banner[] = "librknnrt version: 2.5.0 (stand-in)";
RK_OPTIONAL_FUNCTIONS(DECLARE_EXPORTED)
#endif

/* The stand-in uses rabbet's own declarations. Release 2.3's numbers are here again, so that a slip there does not
 * pass. */
_Static_assert(RK_KEEP_PRIORITY == 1 << 13 && RK_CALLER_SYNCS_INPUTS == 1 << 14 && RK_CALLER_SYNCS_OUTPUTS == 1 << 15,
               "flags");
_Static_assert(RK_QUERY_COUNTS == 0 && RK_QUERY_INPUT == 1 && RK_QUERY_NATIVE_INPUT == 8 && RK_QUERY_SHAPE_LIST == 13 &&
                   RK_QUERY_CURRENT_INPUT == 14 && RK_QUERY_CURRENT_NATIVE_INPUT == 16,
               "queries");
_Static_assert(RK_NCHW == 0 && RK_NHWC == 1 && RK_NC1HWC2 == 2 && RK_NO_FORMAT == 3, "formats");
_Static_assert(RK_FLOAT16 == 1 && RK_INT8 == 2 && RK_UINT8 == 3 && RK_INT16 == 4 && RK_INT32 == 6 && RK_INT64 == 8 &&
                   RK_BOOL == 9 && RK_BFLOAT16 == 11 && RK_FIXED_POINT == 1 && RK_AFFINE == 2,
               "types");
_Static_assert(RK_TO_DEVICE == 1 && RK_FROM_DEVICE == 2 && RK_ALL_CORES == 65535, "directions and cores");

EXPORTED stand_in rknn_stand_in = {.cores = 3};

enum {
    MOST_CONTEXTS = 32,
    GENERAL_FAILURE = -1,
    BAD_ARGUMENT = -5,
    BAD_MODEL = -6,
    BAD_CONTEXT = -7
};

typedef struct fake_memory {
    rk_memory shown;
    rk_context owner;
    bool imported;
    uint8_t *on_device;
} fake_memory;

typedef struct fake_context {
    /** NULL while the slot is free. */
    json_t *trailer;
    const struct fake_context *original;
    uint32_t flags;
    int mask;
    int memories;
    size_t inputs, tensors;
    /** 0 for a model without a list. */
    size_t sets;
    bool has_set;
    fake_tensor current[MOST_TENSORS];
    fake_memory *bound[MOST_TENSORS];
    bool is_frame[MOST_TENSORS];
} fake_context;

static fake_context contexts[MOST_CONTEXTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void unlock(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

static int violate(const char *rule) {
    rknn_stand_in.violation = rknn_stand_in.violation ? rknn_stand_in.violation : rule;
    return BAD_ARGUMENT;
}

static bool is_due_to_fail(const char *call) {
    if (rknn_stand_in.calls_until_failure <= 0 || --rknn_stand_in.calls_until_failure)
        return false;
    rknn_stand_in.failed_call = call;
    return true;
}

static fake_context *find_context(rk_context handle) {
    if (handle >= 1 && handle <= MOST_CONTEXTS && contexts[handle - 1].trailer)
        return &contexts[handle - 1];
    violate("a context is used that does not exist");
    return NULL;
}

#define LOCK_UNTIL_RETURN __attribute__((cleanup(unlock), unused)) const int held = pthread_mutex_lock(&lock)
/* Declares `self`. */
#define ENTER(handle, failed)                  \
    LOCK_UNTIL_RETURN;                         \
    fake_context *self = find_context(handle); \
    if (!self || is_due_to_fail(__func__))     \
    return failed

static void use_set(fake_context *self, size_t set) {
    for (size_t i = 0; i < self->tensors; i++) {
        self->current[i] = fake_describe(self->trailer, i, set);
        self->bound[i] = NULL;
    }
}

static int add_context(json_t *trailer, uint32_t flags, const fake_context *original, rk_context *out_context) {
    size_t slot = 0;
    while (slot < MOST_CONTEXTS && contexts[slot].trailer)
        slot++;
    const json_t *tensors = json_object_get(trailer, "norm_tensor");
    if (slot == MOST_CONTEXTS || !tensors || json_array_size(tensors) > MOST_TENSORS)
        return BAD_MODEL;
    contexts[slot] = (fake_context){.trailer = json_incref(trailer),
                                    .original = original,
                                    .flags = flags,
                                    .inputs = (size_t)json_integer_value(json_object_get(trailer, "input_num")),
                                    .tensors = json_array_size(tensors),
                                    .sets = json_array_size(json_object_get(json_array_get(tensors, 0), "sizes"))};
    use_set(&contexts[slot], 0);
    rknn_stand_in.live_contexts++;
    *out_context = (rk_context)slot + 1;
    return 0;
}

int rknn_init(rk_context *out_context, void *model, uint32_t size, uint32_t flags, void *extras) {
    LOCK_UNTIL_RETURN;
    rknn_stand_in.asked_for_priority |= !(flags & RK_KEEP_PRIORITY);
    if (rknn_stand_in.ignores_priority_flag)
        setpriority(PRIO_PROCESS, 0, -19);
    if (is_due_to_fail(__func__))
        return rknn_stand_in.failure;
    uint64_t header[8];
    /* The stand-in's own cipher: after a header, each byte of a plain file with its bits flipped. */
    if (size > sizeof header && memcmp(model, "CYPTRKNN", sizeof *header) == 0) {
        model = (char *)model + sizeof header;
        size -= sizeof header;
        for (size_t i = 0; i < size; i++)
            ((uint8_t *)model)[i] ^= 0xff;
    }
    if (extras || size < sizeof header + sizeof *header)
        return BAD_MODEL;
    memcpy(header, model, sizeof header);
    uint64_t start = sizeof header + header[2] + sizeof *header;
    json_auto_t *trailer = start < size ? json_loadb((char *)model + start, size - start, 0, NULL) : NULL;
    /* Nothing says that the bytes are left alone. */
    memset(model, POISON, size);
    rknn_stand_in.weight_loads++;
    return add_context(trailer, flags, NULL, out_context);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is the vendor's.
int rknn_dup_context(rk_context *original, rk_context *out_context) {
    ENTER(*original, rknn_stand_in.failure);
    return add_context(self->trailer, self->flags, self, out_context);
}

/* An injected failure still frees, since the caller can do nothing about it. */
int rknn_destroy(rk_context context) {
    LOCK_UNTIL_RETURN;
    fake_context *self = find_context(context);
    if (!self)
        return BAD_CONTEXT;
    if (self->memories)
        violate("a context is destroyed before its memory");
    for (size_t i = 0; i < MOST_CONTEXTS; i++)
        if (contexts[i].original == self)
            violate("a context is destroyed before its duplicates");
    json_decref(self->trailer);
    *self = (fake_context){0};
    rknn_stand_in.live_contexts--;
    return is_due_to_fail(__func__) ? rknn_stand_in.failure : 0;
}

static int query_list(const fake_context *self, rk_shape_list *list) {
    if (!self->sets || list->index >= self->inputs)
        return BAD_MODEL;
    list->count = (uint32_t)self->sets;
    for (size_t set = 0; set < self->sets; set++) {
        rk_attributes logical = fake_describe(self->trailer, list->index, set).logical;
        list->rank = logical.rank;
        list->format = logical.format;
        memcpy(list->shapes[set], logical.shape, sizeof logical.shape);
    }
    return 0;
}

static int query_tensor(const fake_context *self, int query, rk_attributes *answer) {
    bool is_output = query != RK_QUERY_INPUT && query != RK_QUERY_NATIVE_INPUT && query != RK_QUERY_CURRENT_INPUT &&
                     query != RK_QUERY_CURRENT_NATIVE_INPUT;
    int kind = query - is_output;
    bool current = kind >= RK_QUERY_CURRENT_INPUT;
    size_t index = answer->index + (is_output ? self->inputs : 0);
    if (index >= (is_output ? self->tensors : self->inputs) || (current && !self->has_set))
        return violate("a query is for no tensor, or for current shapes before any are set");
    fake_tensor tensor = current ? self->current[index] : fake_describe(self->trailer, index, 0);
    bool native = kind == RK_QUERY_NATIVE_INPUT || kind == RK_QUERY_CURRENT_NATIVE_INPUT;
    *answer = native ? tensor.native : tensor.logical;
    /* The real one's native attributes make no sense for any other rank. */
    if (native && !tensor.is_image)
        *answer = (rk_attributes){.index = answer->index, .format = RK_NC1HWC2, .rank = 5, .shape = {1, 7, 1, 1, 16}};
    if ((native || !tensor.is_image) && rknn_stand_in.tamper)
        rknn_stand_in.tamper(answer);
    return 0;
}

int rknn_query(rk_context context, int query, void *answer, uint32_t size) {
    ENTER(context, rknn_stand_in.failure);
    if (size != (query == RK_QUERY_COUNTS ? 8 : query == RK_QUERY_SHAPE_LIST ? 33040 : 376))
        return violate("a query has the wrong size");
    if (query != RK_QUERY_COUNTS)
        return query == RK_QUERY_SHAPE_LIST ? query_list(self, answer) : query_tensor(self, query, answer);
    *(rk_counts *)answer = (rk_counts){(uint32_t)self->inputs, (uint32_t)(self->tensors - self->inputs)};
    return 0;
}

int rknn_set_core_mask(rk_context context, int mask) {
    ENTER(context, rknn_stand_in.failure);
    if (rknn_stand_in.cores < 2 ||
        ((mask != RK_ALL_CORES || rknn_stand_in.lacks_mask_for_all) && mask >> rknn_stand_in.cores))
        return GENERAL_FAILURE;
    self->mask = mask;
    return 0;
}

int rknn_set_input_shapes(rk_context context, uint32_t count, rk_attributes *inputs) {
    ENTER(context, rknn_stand_in.failure);
    for (size_t set = 0; count == self->inputs && set < self->sets; set++) {
        bool same = true;
        for (size_t i = 0; i < count; i++) {
            rk_attributes listed = fake_describe(self->trailer, i, set).logical;
            same &= inputs[i].index == i && inputs[i].format == listed.format &&
                    memcmp(inputs[i].shape, listed.shape, listed.rank * sizeof *listed.shape) == 0;
        }
        if (same) {
            use_set(self, set);
            self->has_set = true;
            rknn_stand_in.shape_changes++;
            return 0;
        }
    }
    return violate("shapes are set that are not listed");
}

static rk_memory *add_memory(fake_context *self, rk_context context, rk_memory shown, bool imported) {
    fake_memory *memory = malloc(sizeof *memory);
    uint8_t *on_device = malloc(shown.size);
    if (!memory || !on_device || shown.address == MAP_FAILED)
        abort();
    *memory = (fake_memory){shown, context, imported, memset(on_device, POISON, shown.size)};
    self->memories++;
    rknn_stand_in.live_memories++;
    rknn_stand_in.allocations++;
    return &memory->shown;
}

rk_memory *rknn_create_mem(rk_context context, uint32_t size) {
    ENTER(context, NULL);
    int file = memfd_create("stand-in", MFD_CLOEXEC);
    void *address =
        ftruncate(file, size) == 0 ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    rk_memory *memory =
        add_memory(self, context, (rk_memory){.address = address, .descriptor = file, .size = size}, false);
    memset(address, POISON, size);
    return memory;
}

rk_memory *rknn_create_mem_from_fd(rk_context context, int32_t descriptor, void *mapped, uint32_t size,
                                   int32_t offset) {
    ENTER(context, NULL);
    return add_memory(self, context,
                      (rk_memory){.address = mapped, .descriptor = descriptor, .offset = offset, .size = size}, true);
}

int rknn_destroy_mem(rk_context context, rk_memory *shown) {
    LOCK_UNTIL_RETURN;
    fake_context *self = find_context(context);
    fake_memory *memory = (fake_memory *)shown;
    if (!self || memory->owner != context)
        return violate("memory is destroyed through another context");
    for (size_t i = 0; i < self->tensors; i++)
        self->bound[i] = self->bound[i] == memory ? NULL : self->bound[i];
    if (!memory->imported) {
        munmap(shown->address, shown->size);
        close(shown->descriptor);
    }
    free(memory->on_device);
    free(memory);
    self->memories--;
    rknn_stand_in.live_memories--;
    return is_due_to_fail(__func__) ? rknn_stand_in.failure : 0;
}

/* It goes through the descriptor, as a device would. */
static int transfer(fake_memory *memory, int direction) {
    const rk_memory *shown = &memory->shown;
    ssize_t size = direction == RK_TO_DEVICE ? pread(shown->descriptor, memory->on_device, shown->size, shown->offset)
                                             : pwrite(shown->descriptor, memory->on_device, shown->size, shown->offset);
    return size == (ssize_t)shown->size ? 0 : violate("a descriptor was closed while in use, or is too short");
}

int rknn_mem_sync(rk_context context, rk_memory *memory, int direction) {
    ENTER(context, rknn_stand_in.failure);
    return transfer((fake_memory *)memory, direction);
}

int rknn_set_io_mem(rk_context context, rk_memory *memory, rk_attributes *attributes) {
    ENTER(context, rknn_stand_in.failure);
    size_t index = 0;
    while (index < self->tensors && strcmp(self->current[index].native.name, attributes->name) != 0)
        index++;
    if (index == self->tensors || ((fake_memory *)memory)->owner != context || (self->sets && !self->has_set))
        return violate("memory is bound to no tensor, to another context, or before shapes are set");
    const rk_attributes *native = &self->current[index].native;
    bool is_frame = attributes->type == RK_UINT8 && native->format == RK_NHWC;
    if (attributes->index != native->index || attributes->format != native->format ||
        (attributes->type != native->type && !is_frame) ||
        memcmp(attributes->shape, native->shape, sizeof native->shape) != 0 || memory->size < native->padded_size)
        return violate("memory is bound in a form that is not the native one, or is too small");
    if (index < self->inputs && attributes->pass_through == is_frame)
        return violate("a frame would not be normalised, or a tensor would be");
    self->bound[index] = (fake_memory *)memory;
    self->is_frame[index] = is_frame;
    rknn_stand_in.binds++;
    return 0;
}

static int compute(fake_context *self, float *const *values) {
    for (size_t i = 0; i < self->inputs; i++) {
        if (!(self->flags & RK_CALLER_SYNCS_INPUTS))
            transfer(self->bound[i], RK_TO_DEVICE);
        if (!fake_load(&self->current[i], self->bound[i]->on_device, self->is_frame[i], values[i]))
            return violate("an input's spare lanes are not zero");
    }
    if (!fake_compute(self->trailer, self->current, values))
        return GENERAL_FAILURE;
    for (size_t i = self->inputs; i < self->tensors; i++) {
        fake_store(&self->current[i], values[i], self->bound[i]->on_device);
        if (!(self->flags & RK_CALLER_SYNCS_OUTPUTS))
            transfer(self->bound[i], RK_FROM_DEVICE);
    }
    return 0;
}

int rknn_run(rk_context context, void *extras) {
    ENTER(context, rknn_stand_in.failure);
    for (size_t i = 0; i < self->tensors; i++)
        if (extras || !self->bound[i])
            return violate("a run lacks memory for a tensor");
    float *values[MOST_TENSORS] = {0};
    for (size_t i = 0; i < self->tensors; i++)
        values[i] = calloc(self->current[i].logical.element_count, sizeof **values);
    int result = compute(self, values);
    for (size_t i = 0; i < MOST_TENSORS; i++)
        free(values[i]);
    rknn_stand_in.last_run_mask = self->mask;
    return result;
}

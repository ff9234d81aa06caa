/* The table that a backend fills in. Applications do not need this header.
 *
 * An outside backend is a shared library that exports rabbet_backend_entry. It need not link to librabbet. Both the
 * application and the worker load it: the worker to compile, the application to load and run.
 *
 * A function that fails writes a sentence into `error->message` and returns the status; `error` is never NULL. rabbet
 * checks every tensor against the model's ports before a backend sees it.
 */
#ifndef RABBET_BACKEND_H
#define RABBET_BACKEND_H

#include "rabbet/context.h"
#include "rabbet/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Changes only when the table breaks. Additions show in `struct_size`. */
#define RABBET_BACKEND_VERSION 1

/* Each backend defines these three for itself. */
typedef struct rabbet_backend_runtime rabbet_backend_runtime;
typedef struct rabbet_backend_model rabbet_backend_model;
typedef struct rabbet_backend_session rabbet_backend_session;

/** What rabbet lends to a runtime. It outlives the runtime. */
typedef struct rabbet_backend_host {
    uint32_t struct_size;
    rabbet_log_level log_level;
    rabbet_log_callback *log;
    void *log_user;
    /** The vendor's library, from dlopen. It is never closed. NULL if the table names none. */
    void *library;
    const char *library_path;
} rabbet_backend_host;

/** What a runtime says of itself. The strings live as long as the runtime. */
typedef struct rabbet_backend_identity {
    uint32_t struct_size;
    const char *version;
    /** Part of every cache key: it must change whenever artefacts may. */
    const char *build;
    /** The devices that are there without looking, such as "cpu". Ends with NULL. */
    const char *const *devices;
} rabbet_backend_identity;

/** A device that takes time to find. It lives as long as the runtime. */
typedef struct rabbet_backend_device {
    uint32_t struct_size;
    /** "cpu", "gpu" or "npu". */
    const char *kind;
    /** The vendor's own. */
    const char *name;
    /** Part of the cache key: what there is to know of the hardware and its driver. */
    const char *build;
} rabbet_backend_device;

/** External data. It is in the source's folder, unless a rewrite made it: then it is only in `bytes`. */
typedef struct rabbet_backend_file {
    const char *name;
    const void *bytes;
    size_t byte_size;
} rabbet_backend_file;

/** One model and its settings, for compiling and for loading. It lasts only for the call. */
typedef struct rabbet_backend_request {
    uint32_t struct_size;
    uint32_t threads;
    const char *format;
    /** A name from the identity or from find_devices. */
    const char *device;
    const char *precision;
    const rabbet_option *options;
    size_t option_count;
    /** A dimension with both a size and a symbol is one that the caller fixed. */
    const rabbet_port *const *inputs;
    size_t input_count;
    const rabbet_port *const *outputs;
    size_t output_count;
    /** The model's entries, and which of them has those ports. */
    const rabbet_entry *const *entries;
    size_t entry_count;
    size_t entry;
    bool optimize;
    bool spin;
    /** The caller fixed some shapes. */
    bool fixed_shapes;
    /** One of rabbet's passes changed the graph. */
    bool rewritten;
    /** A load that only proves that the artefacts load. No session follows. */
    bool check_only;
    /** Compile writes plain files here, and load reads them. They may be unlinked once load returns. */
    const char *artefact_dir;
    /** For compile: the source, in memory. */
    const void *source;
    size_t source_size;
    /** For compile: a file that holds the same bytes, or NULL. */
    const char *source_path;
    /** For compile: the folder that the source's external files are relative to, or NULL if it has none. */
    const char *source_dir;
    /** For compile: the external files, by the names that the source gives them. */
    const rabbet_backend_file *source_files;
    size_t source_file_count;
    /** For compile: the weights of a format that keeps them in a second file, or NULL. */
    const char *weights_path;

    /** Only for a backend that has the private extension for profiles: what its runs are to report. */
    bool profile;
    const char *const *watch;
    size_t watch_count;

    /** Only for a backend that has the private extension for it: compile into, or load, the plain form. */
    bool plain_form;
    /** Likewise: load the source that the request describes, as it does for a compile, and not the artefacts. */
    bool loads_source;
    /** For a load: the caller demands the whole graph on the device, so finding out is worth any cost. */
    bool require_device;
} rabbet_backend_request;

/** Out parameters are set only on success. Slots marked optional may be NULL. */
typedef struct rabbet_backend {
    uint32_t struct_size;
    /** RABBET_BACKEND_VERSION */
    uint32_t version;
    /** Lower-case letters, digits and underscores. */
    const char *name;
    /** The formats that it compiles, ending with NULL. */
    const char *const *formats;
    /** Optional: the vendor's library without a version, such as "libvendor.so", for rabbet to find and load. */
    const char *library_name;
    /** Optional: where the vendor's wheel keeps that library, relative to site-packages. */
    const char *wheel_dir;
    /** Whether it honours a request with `optimize` off. */
    bool optimizer_is_optional;

    /** Once for each context. The runtime is shared between threads. */
    rabbet_status (*create_runtime)(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                    const rabbet_backend_identity **out_identity, rabbet_error *error);
    void (*destroy_runtime)(rabbet_backend_runtime *runtime);

    /**
     * Optional. Runs in the worker just before it is confined, to load what the vendor would load late. Afterwards only
     * the source, the artefact folder and the libraries beside the vendor's can be opened. It must start no thread,
     * except for a device other than "cpu": then files are confined first.
     */
    rabbet_status (*prepare)(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_error *error);
    rabbet_status (*compile)(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_error *error);

    /** Reports the precision really in use, as a string that lives as long as the model. Threads share the model. */
    rabbet_status (*load_model)(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
    void (*destroy_model)(rabbet_backend_model *model);

    rabbet_status (*create_session)(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                    rabbet_error *error);
    void (*destroy_session)(rabbet_backend_session *session);

    /** Indices follow the request's ports. The tensor's data is never NULL, and is borrowed until the next bind. */
    rabbet_status (*bind_input)(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                rabbet_error *error);
    /** With NULL, as at the start, the backend provides the memory. */
    rabbet_status (*bind_output)(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                 rabbet_error *error);
    rabbet_status (*run)(rabbet_backend_session *session, rabbet_error *error);
    /**
     * Describes a result, bound or not. Its data and shape last until the next run, trim or bind of that output. The
     * tensor comes zeroed, with its `struct_size`: set its fields one by one, since it may be from an older header.
     */
    rabbet_status (*get_output)(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                                rabbet_error *error);

    /** Optional pair: gives up an unbound result's memory, and frees it later, on any thread. Else rabbet copies. */
    void *(*detach_output)(rabbet_backend_session *session, size_t index);
    void (*free_output)(rabbet_backend_model *model, void *detached);
    /** Optional. Called with true from any thread, around a run; then with false before the next run. */
    void (*set_cancelled)(rabbet_backend_session *session, bool cancelled);
    /** Optional. Frees scratch memory and results. Every bind is repeated before the next run. */
    rabbet_status (*trim)(rabbet_backend_session *session, rabbet_error *error);
    /** Optional. Turns to another of the request's entries, with nothing bound. A model's own variables stay. */
    rabbet_status (*set_entry)(rabbet_backend_session *session, size_t entry, rabbet_error *error);

    /**
     * Optional. Looks for more devices, at most once for each runtime, and only when one is asked for. The list ends
     * with NULL. If it lacks a kind that somebody might expect, the reason goes into `error->message` even on success.
     */
    rabbet_status (*find_devices)(rabbet_backend_runtime *runtime, const rabbet_backend_device *const **out_devices,
                                  rabbet_error *error);
    /** Optional. What of the graph another device left to the CPU, such as "3 of 20 nodes"; NULL if nothing. */
    const char *(*left_on_cpu)(const rabbet_backend_model *model);

    /** Optional. Extras by name, or NULL. Their tables are private to rabbet. */
    const void *(*extension)(const char *name);
} rabbet_backend;

/** The one symbol that an outside backend exports. */
RABBET_API const rabbet_backend *rabbet_backend_entry(void);

#ifdef __cplusplus
}
#endif

#endif

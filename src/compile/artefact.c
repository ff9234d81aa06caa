/* Getting a recipe's artefacts. The cache is disposable: when it cannot be written, only time is lost. */
#include "compile/artefact.h"

#include "backends/extensions.h"
#include "base/error.h"
#include "base/text.h"
#include "cache/eviction.h"
#include "cache/sweep.h"
#include "compile/forms.h"
#include "compile/miss.h"
#include "compile/recipe.h"
#include "compile/refusal.h"
#include "platform/inode.h"

#include <inttypes.h>
#include <string.h>

typedef struct attempt {
    model_source *source;
    const compile_environment *environment;
    backend *vendor;
    json_t *recipe;
    bool recall_refusal;
    digest key;
    artefact *result;
    /** What was wrong with an entry that was found, or NULL. */
    const char *flaw;
} attempt;

/* RABBET_NOT_FOUND for a damaged entry too. */
static rabbet_status look_up(attempt *job, rabbet_error *error) {
    const compile_environment *environment = job->environment;
    progress_begin(environment->work, RABBET_STAGE_LOOKUP);
    rabbet_status status = cache_find(environment->cache_dir, &job->key, environment->threads, environment->work,
                                      &job->result->entry, error);
    /* A plainer form is the memory of a compile that failed, so a retry drops it as it does a refusal. */
    if (status == RABBET_OK && environment->retry &&
        (json_is_string(json_object_get(job->result->entry.facts, "plain_form")) ||
         json_object_get(job->result->entry.facts, "stepped_down"))) {
        cache_entry_close(&job->result->entry);
        job->flaw = "compile retried";
        status = RABBET_NOT_FOUND;
    }
    progress_end(environment->work, status == RABBET_OK ? "hit" : "miss");
    if (status == RABBET_OK)
        inode_touch(job->result->entry.hold, ".");
    if (status == RABBET_OK || status == RABBET_CANCELLED || status == RABBET_OUT_OF_MEMORY ||
        status == RABBET_CACHE_UNAVAILABLE) {
        job->result->outcome = "hit";
        return status;
    }
    if (status == RABBET_NOT_FOUND || job->flaw)
        return RABBET_NOT_FOUND;
    job->flaw = status == RABBET_UNSUPPORTED ? "rabbet changed" : "entry damaged";
    if (status != RABBET_UNSUPPORTED)
        observer_log(environment->work->sink, RABBET_LOG_WARNING,
                     "the cache entry of '%s' is damaged, and will be compiled again: %s", job->source->name,
                     error->message);
    return RABBET_NOT_FOUND;
}

/* Compiles into the result's folder, which holds only its mark. */
static rabbet_status compile(attempt *job, rabbet_error *error) {
    cache_entry *entry = &job->result->entry;
    const char *folder = entry->folder.text;
    job->result->temporary = true;
    job->result->outcome = "off";
    int watched = folder_open(folder);
    rabbet_status status =
        compile_fastest_form(job->source, job->environment, job->vendor, job->recipe, folder, &entry->facts, error);
    bool compiled = status == RABBET_OK;
    if (compiled)
        status = cache_vet(folder, error);
    /* Vendors report a folder that is gone, emptied or full as a failure of their own, or not at all. */
    if (status != RABBET_CANCELLED && status != RABBET_OUT_OF_MEMORY &&
        !(path_leads_to(folder, watched) && folder_has_mark(folder)))
        status = fail(error, RABBET_CACHE_WRITE_FAILED, "'%s' or its files were removed during the compile", folder);
    else if (!compiled && (failure_is_refusal(status) || status == RABBET_SYSTEM_ERROR) && folder_is_full(folder))
        status = fail(error, RABBET_CACHE_WRITE_FAILED, "there is no room left for '%s'", folder);
    else if (!compiled)
        refusal_remember(job->environment, &job->key, status, error);
    file_close(&watched);
    /* Drop the facts too: callers take them as the sign that the files have passed vetting. */
    if (status != RABBET_OK)
        cache_entry_close(entry);
    return status;
}

static rabbet_status as_cache_failure(rabbet_status status) {
    return status == RABBET_OK || status == RABBET_CANCELLED || status == RABBET_OUT_OF_MEMORY
               ? status
               : RABBET_CACHE_UNAVAILABLE;
}

/* The files are whole by then, and the worker is still busy loading them back. */
static void sync_during_check(void *staging, rabbet_stage stage) {
    if (stage == RABBET_STAGE_CHECK)
        cache_begin_sync(staging);
}

/* The open's own entry is held by now, so it stays. */
static void evict(const compile_environment *environment) {
    cache_stock stock;
    rabbet_error error;
    const observer *sink = environment->work->sink;
    if (stock_take(environment->cache_dir, &stock, &error) != RABBET_OK ||
        stock_trim(&stock, environment->cache_max_bytes, &error) != RABBET_OK)
        observer_log(sink, RABBET_LOG_WARNING, "the cache cannot be kept to its limit: %s", error.message);
    else if (stock.total_bytes > environment->cache_max_bytes)
        observer_log(sink, RABBET_LOG_INFO, "entries in use take %" PRIu64 " bytes; the cache's limit is %" PRIu64,
                     stock.total_bytes, environment->cache_max_bytes);
    stock_free(&stock);
}

/* Under the key's lock, so that a death before the eviction leaves a sign for the next open. */
static void record_miss(const attempt *job) {
    const compile_environment *environment = job->environment;
    const char *dir = environment->cache_dir;
    const char *reason = job->flaw ? job->flaw : miss_explain(dir, job->source, job->recipe, &job->key);
    if (reason)
        observer_log(environment->work->sink, RABBET_LOG_INFO, "'%s' was not in the cache: %s", job->source->name,
                     reason);
    job->result->temporary = false;
    job->result->outcome = "miss";
    job->result->miss_reason = reason;
    miss_note_entry(dir, job->source, job->recipe, &job->key);
    evict(environment);
}

static rabbet_status compile_into_cache(attempt *job, rabbet_error *error) {
    const compile_environment *environment = job->environment;
    artefact *result = job->result;
    TRY(as_cache_failure(key_lock_wait(environment->cache_dir, &job->key, environment->worker.timeout_ms,
                                       environment->work, &result->lock, error)));
    /* Somebody else may have finished since the first look. */
    rabbet_status status = look_up(job, error);
    if (status != RABBET_NOT_FOUND)
        return status;
    TRY(refusal_recall(job->environment, &job->key, job->recall_refusal, error));
    TRY(as_cache_failure(cache_stage(environment->cache_dir, &job->key, &result->entry.folder, error)));
    environment->work->announce = sync_during_check;
    environment->work->announce_user = result->entry.folder.text;
    status = compile(job, error);
    environment->work->announce = NULL;
    TRY(status);

    progress_begin(environment->work, RABBET_STAGE_STORE);
    status = json_object_set_new(result->entry.facts, "source",
                                 json_readable(job->source->path ? job->source->path : "")) == 0 &&
                     json_object_set(result->entry.facts, "recipe", job->recipe) == 0
                 ? cache_publish(environment->cache_dir, &job->key, environment->threads, environment->work,
                                 &result->entry, error)
                 : fail_memory(error);
    if (status == RABBET_OK)
        record_miss(job);
    progress_end(environment->work, "");
    return status;
}

static rabbet_status find_or_compile(attempt *job, rabbet_error *error) {
    rabbet_status status = look_up(job, error);
    if (status != RABBET_NOT_FOUND)
        return status;
    TRY(refusal_recall(job->environment, &job->key, job->recall_refusal, error));
    status = compile_into_cache(job, error);
    if (!job->result->temporary)
        key_lock_release(&job->result->lock);
    return status;
}

/* Whoever demands the full sandbox does not take what was made outside it, and has a key of their own for that case. */
static rabbet_status obtain_through_cache(attempt *job, rabbet_error *error) {
    TRY(find_or_compile(job, error));
    if (job->environment->worker.sandbox != RABBET_SANDBOX_FULL ||
        strcmp(json_text_at(job->result->entry.facts, "isolation"), "full") == 0)
        return RABBET_OK;
    cache_entry_close(&job->result->entry);
    job->key = digest_of_pair(job->key.hex, "full");
    return find_or_compile(job, error);
}

static rabbet_status sweep_and_obtain(attempt *job, rabbet_error *error) {
    bool builder_died = cache_sweep(job->environment->cache_dir);
    if (builder_died)
        scratch_sweep();
    TRY(obtain_through_cache(job, error));
    /* A miss has evicted already. */
    if (builder_died && text_equal(job->result->outcome, "hit"))
        evict(job->environment);
    return RABBET_OK;
}

rabbet_status artefact_obtain(model_source *source, const compile_environment *environment, backend *vendor,
                              json_t *recipe, bool recall, artefact *out_artefact, rabbet_error *error) {
    *out_artefact = (artefact){.entry.hold = -1, .lock.file = -1};
    attempt job = {.source = source,
                   .environment = environment,
                   .vendor = vendor,
                   .recipe = recipe,
                   .recall_refusal = recall,
                   .result = out_artefact};
    TRY(recipe_digest(source->content.hex, recipe, &job.key, error));
    if (environment->cache_dir) {
        rabbet_status status = sweep_and_obtain(&job, error);
        if ((status != RABBET_CACHE_UNAVAILABLE && status != RABBET_CACHE_WRITE_FAILED) || environment->require_cache)
            return status;
        if (!source->warned_uncached)
            observer_log(environment->work->sink, RABBET_LOG_WARNING, "'%s' will not be cached: %s", source->name,
                         error->message);
        source->warned_uncached = true;
        /* If only the publishing failed, the files in staging are good, but only until the key's lock is let go. */
        if (out_artefact->entry.facts && path_leads_to(out_artefact->entry.folder.text, out_artefact->entry.hold) &&
            !capabilities_of(&vendor->table).reads_artefacts_after_load)
            return RABBET_OK;
        artefact_close(out_artefact);
    }
    TRY(scratch_make(&out_artefact->scratch, error));
    TRY(path_format(&out_artefact->entry.folder, error, "%s", out_artefact->scratch.path));
    TRY(folder_mark(out_artefact->scratch.path, error));
    return compile(&job, error);
}

bool artefact_was_deleted(const artefact *result, const char *cache_dir) {
    digest key;
    json_auto_t *facts = NULL;
    if (result->temporary || !cache_key_of(result->entry.folder.text, &key))
        return false;
    rabbet_status status = cache_inspect(cache_dir, &key, 1, &facts, &(rabbet_error){0});
    return status == RABBET_NOT_FOUND || status == RABBET_CORRUPT_DATA;
}

void artefact_close(artefact *result) {
    cache_entry_close(&result->entry);
    if (result->temporary)
        folder_remove(result->entry.folder.text);
    result->temporary = false;
    scratch_remove(&result->scratch);
    key_lock_release(&result->lock);
}

/* How an open went, as JSON. */
#include "analysis/model_info.h"

#include "base/clock.h"
#include "base/json.h"

json_t *model_info_to_json(const rabbet_model_info *info, uint64_t elapsed_ns) {
    return json_pack("{s:s, s:s, s:s, s:s, s:o, s:s, s:f, s:f, s:b, s:i, s:b, s:s, s:s, s:o, s:s?, s:s, s:o}",
                     "backend", info->backend, "device", info->device, "precision", info->precision, "isolation",
                     info->isolation, "rewrites", json_readable_array(info->rewrites, info->rewrite_count), "cache",
                     info->cache, "runtime_load_ms", ns_to_ms(info->runtime_load_ns), "open_ms",
                     ns_to_ms(elapsed_ns - info->runtime_load_ns), "optimized", info->optimized, "threads",
                     (int)info->threads, "tuned", info->tuned, "entry", info->entry, "device_name", info->device_name,
                     "left_on_cpu", info->left_on_cpu ? json_readable(info->left_on_cpu) : json_null(), "miss_reason",
                     info->miss_reason, "check", info->check, "check_detail", json_readable(info->check_detail));
}

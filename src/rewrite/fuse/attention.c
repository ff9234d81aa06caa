/* Handing GroupQueryAttention to rabbet's kernel. */
#include "onnx/emit.h"
#include "onnx/operators/operators.h"
#include "rewrite/passes.h"

/* Every input is named, to reach the norms' weights at the end. A quantised cache is ruled out by the defaults of its
 * attributes. */
static const onnx_step steps[] = {
    {"y present_key present_value", ONNX_MICROSOFT ".GroupQueryAttention",
     "query key? value? past_key? past_value? last_positions total_length cosines? sines? positions? bias? sinks? "
     "key_scale? value_scale? query_norm? key_norm?",
     "num_heads=* kv_num_heads=* scale=* softcap=* do_rotary=0|1 rotary_interleaved=0|1 local_window_size=* "
     "smooth_softmax=-1|0 qk_norm_epsilon=* sliding_window_cache=0|1"},
    {0},
};

static const char *replace(onnx_model *model, const onnx_match *match) {
    const onnx_node *node = onnx_bound_node(match, "y");
    bool rotates = onnx_int(node, "do_rotary", 0);
    int64_t heads = onnx_int(node, "num_heads", 0);
    int64_t cache_heads = onnx_int(node, "kv_num_heads", 0);
    int64_t window = onnx_int(node, "local_window_size", -1);
    bool slides = onnx_int(node, "sliding_window_cache", 0);
    if (onnx_bound(match, "positions") || onnx_bound(match, "bias") || onnx_bound(match, "sinks") ||
        onnx_bound(match, "key_scale") || onnx_bound(match, "value_scale"))
        return "it has positions, a bias, sinks or scales of its own";
    if (own_check_count("", heads, NULL) || own_check_count("", cache_heads, NULL) || heads % cache_heads ||
        (window < 1 && (window != -1 || slides)) || !(onnx_float(node, "softcap", 0) >= 0) ||
        (rotates && !onnx_bound(match, "cosines")))
        return "its attributes are not valid, or it lacks its rotary tables";
    if (!is_float32(node))
        return "it is not known to be in float32";
    onnx_node *own = onnx_replace_with(
        model, match, OWN_DOMAIN, "CachedAttention",
        ONNX_VALUES(onnx_bound(match, "query"), onnx_bound(match, "key"), onnx_bound(match, "value"),
                    onnx_bound(match, "past_key"), onnx_bound(match, "past_value"), onnx_bound(match, "last_positions"),
                    onnx_bound(match, "total_length"), rotates ? onnx_bound(match, "cosines") : NULL,
                    rotates ? onnx_bound(match, "sines") : NULL, onnx_bound(match, "query_norm"),
                    onnx_bound(match, "key_norm")));
    onnx_set_int(model, own, "heads", heads);
    onnx_set_int(model, own, "cache_heads", cache_heads);
    onnx_set_int(model, own, "local_window_size", window);
    onnx_set_int(model, own, "sliding_window_cache", slides);
    onnx_set_int(model, own, "is_interleaved", onnx_int(node, "rotary_interleaved", 0));
    onnx_set_float(model, own, "scale", onnx_float(node, "scale", 0));
    onnx_set_float(model, own, "softcap", onnx_float(node, "softcap", 0));
    onnx_set_float(model, own, "epsilon", onnx_float(node, "qk_norm_epsilon", 1e-6F));
    return NULL;
}

const onnx_pattern attention_pattern = {"GroupQueryAttention", steps, "y present_key present_value", replace};

/* PEFT's keys, config and patterns. */
#include "adapter/pattern.h"
#include "adapter/pattern_map.h"
#include "reading.h"

#include <glob.h>

#define PRODUCT "'m.lora_A.weight': [2, 3], 'm.lora_B.weight': [5, 2]"

/** The settings come after, and so override, those of a plain adapter of rank 2. */
static void open_peft(fixture *test, const char *shapes, const char *settings) {
    char text[2048];
    snprintf(text, sizeof text, "{%s}", shapes);
    rabbet_source source = safetensors_of(text);
    snprintf(text, sizeof text, "{'peft_type': 'LORA', 'r': 2%s%s}", settings[0] ? ", " : "", settings);
    expect_ok(open_adapter_source(test, source, requote(text), 0));
}

TEST(test_every_adapter_that_peft_saved_can_be_applied) {
    glob_t folders;
    expect(glob(shared_lora("peft/{,minilm/}adapters/*"), GLOB_BRACE, NULL, &folders) == 0 && folders.gl_pathc >= 19);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        expect_ok(open_adapter(test, folders.gl_pathv[i]));
        expect_flaw(opened->obstacle, NULL);
        expect(text_equal(opened->info.format, "peft") && !opened->names_inputs);
        size_t used = 0;
        for (const lora_change *change = opened->changes; change < opened->changes + opened->change_count; change++)
            used +=
                2 * !!change->rank + !!change->magnitude + !!change->weight + !!change->bias + !!change->base_weight;
        assert_int_equal(used, opened->info.tensor_count);
    }
    globfree(&folders);
}

TEST(test_saved_adapters_have_the_ranks_and_scales_of_their_configs) {
    static const struct {
        const char *folder;
        const char *path;
        lora_kind kind;
        size_t rank;
        double scale;
    } cases[] = {
        {"bert_bf16", "encoder.layer.1.attention.self.value", LORA_LINEAR, 4, 2},
        {"bert_rslora", "encoder.layer.0.attention.self.query", LORA_LINEAR, 4, 4},
        {"bert_embedding", "embeddings.word_embeddings", LORA_EMBEDDING, 4, 2},
        {"cnn_conv2d", "conv3", LORA_CONVOLUTION, 4, 2},
        {"bertcls_head", "classifier", LORA_LINEAR, 0, 1},
        {"bert_patterns", "encoder.layer.0.attention.self.query", LORA_LINEAR, 4, 20.0 / 4},
        {"bert_patterns", "encoder.layer.1.attention.self.query", LORA_LINEAR, 4, 3.0 / 4},
        {"bert_patterns", "encoder.layer.1.attention.self.value", LORA_LINEAR, 2, 8.0 / 2},
        {"bert_patterns", "encoder.layer.1.attention.output.dense", LORA_LINEAR, 4, 5.0 / 4},
        {"bert_patterns", "encoder.layer.1.intermediate.dense", LORA_LINEAR, 6, 8.0 / 6},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[64];
        snprintf(name, sizeof name, "peft/adapters/%s", cases[i].folder);
        expect_ok(open_adapter(test, shared_lora(name)));
        const lora_change *change = change_at(cases[i].path);
        expect_that(change->kind == cases[i].kind && change->rank == cases[i].rank && change->scale == cases[i].scale,
                    "%s: %s has rank %zu and scale %g", name, change->path, change->rank, change->scale);
    }
    expect(opened->info.rank == 6 && !opened->fan_in_fan_out);
    expect_ok(open_adapter(test, shared_lora("peft/adapters/gpt2_conv1d")));
    expect(opened->fan_in_fan_out);
}

TEST(test_file_without_config_opens_but_needs_a_scale) {
    expect_ok(open_adapter(test, shared_lora("test_lora_rank16.safetensors")));
    expect_flaw(opened->obstacle, "no adapter_config.json");
    expect(opened->info.rank == 16 && opened->info.tensor_count == 8);
    rabbet_source source = {.path = shared_lora("litert-torch/adapter_r4.source.safetensors")};
    expect_ok(open_adapter_source(test, source, NULL, 2));
    expect_flaw(opened->obstacle, NULL);
    expect(opened->change_count == 8 && opened->changes[7].scale == 2);
}

TEST(test_keys_may_carry_an_adapter_name) {
    open_peft(test,
              "'base_model.model.m.lora_A.default.weight': [2, 3], 'base_model.model.m.lora_B.default.weight': [5, 2],"
              "'m.lora_magnitude_vector.default.weight': [5], 'm.base_layer.weight': [5, 3],"
              "'e.lora_embedding_A.default': [2, 9], 'e.lora_embedding_B.default': [3, 2],"
              "'e.lora_magnitude_vector': [3], 'h.modules_to_save.default.weight': [4, 5], 'h.bias': [4],"
              "'h.original_module.weight': [4, 5], 'h.original_module.bias': [4]",
              "'use_dora': true");
    expect_flaw(opened->obstacle, NULL);
    const lora_change *linear = change_at("m");
    expect(linear->a.tensor->shape[1] == 3 && linear->a.rank_first && !linear->b.rank_first && linear->scale == 4);
    expect(linear->magnitude && linear->base_weight && !linear->weight);
    expect(change_at("e")->kind == LORA_EMBEDDING && opened->change_count == 3);
    const lora_change *head = change_at("h");
    expect(head->weight == rabbet_adapter_find_tensor(opened, "h.modules_to_save.default.weight"));
    expect(head->bias == rabbet_adapter_find_tensor(opened, "h.bias") && head->base_weight);
}

TEST(test_settings_are_accepted_or_named) {
    static const char *const cases[][2] = {
        {"'new_a': null, 'new_b': false, 'new_c': [], 'new_d': {}, 'new_e': ''", NULL},
        {"'init_lora_weights': 'gaussian', 'lora_dropout': 0.1, 'eva_config': {'rho': 2}, 'rank_pattern': null", NULL},
        {"'lora_bias': true, 'peft_type': 'IA3'", "peft_type to \"IA3\""},
        {"'new_setting': 0", "new_setting to 0"},
        {"'lora_bias': true", "lora_bias"},
        {"'layer_replication': [[0, 1]]", "layer_replication"},
        {"'bias': 'all'", "bias to \"all\""},
        {"'init_lora_weights': 'pissa_niter_4'", "altered base"},
        {"'lora_alpha': '16'", "lora_alpha"},
        {"'use_rslora': 'yes'", "use_rslora"},
        {"'alpha_pattern': {'m': null}", "alpha_pattern"},
        {"'alpha_pattern': {'(m': 1}", "alpha_pattern: the pattern '(m'"},
        {"'r': 4", "has rank 2, but the config"},
        {"'rank_pattern': {'m': 3}", "give it 3"},
        {"'use_dora': true", "no lora_magnitude_vector"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        open_peft(test, PRODUCT, cases[i][0]);
        expect_flaw(opened->obstacle, cases[i][1]);
        assert_int_equal(opened->info.rank, 2);
    }
    expect_ok(open_adapter_source(test, safetensors_of("{" PRODUCT "}"), "{}", 1));
    expect_flaw(opened->obstacle, "no peft_type");
}

TEST(test_tensors_that_cannot_be_applied_are_named) {
    static const char *const cases[][2] = {
        {"", "no tensors"},
        {"'m.lora_A.weight': [2, 3]", "'m.lora_A.weight' has no B"},
        {"'m.lora_B.weight': [3, 2]", "'m.lora_B.weight' has no A"},
        {"'m.lora_A.weight': [2, 3], 'm.lora_B.weight': [5, 4]", "'m.lora_B.weight' has rank 4"},
        {"'m.lora_A.weight': [2, 3, 3], 'm.lora_B.weight': [4, 1, 1]", "grouped"},
        {"'m.lora_A.weight': [2, 3, 3], 'm.lora_B.weight': [4, 2, 3]", "kernel of 1"},
        {"'m.lora_A.weight': [2, 3], 'm.lora_embedding_B': [5, 2]", "different kinds"},
        {"'m.lora_A.weight': [2], 'm.lora_B.weight': [5, 2]", "two axes"},
        {"'m.lora_A.weight': [0, 3], 'm.lora_B.weight': [5, 0]", "empty"},
        {"'m.lora_A.x.weight': [2, 3], 'm.lora_B.y.weight': [5, 2]", "two adapters"},
        {PRODUCT ", 'm.lora_A.default.weight': [2, 3]", "same part"},
        {PRODUCT ", 'm.lora_B.bias': [5]", "'m.lora_B.bias' is no part"},
        {PRODUCT ", 'n.lora_down.weight': [2, 3]", "'n.lora_down.weight' is no part"},
        {PRODUCT ", 'n.running_mean': [3]", "'n.running_mean' is no part"},
        {PRODUCT ", 'm.lora_magnitude_vector': [5]", "use_dora is false"},
        {PRODUCT ", 'm.lora_magnitude_vector': [3]", "each of B's outputs"},
        {PRODUCT ", 'n.lora_magnitude_vector': [3]", "no A and B"},
        {PRODUCT ", 'norm.weight': [3], 'norm.bias': [3]", "'norm.weight' is float32 [3]; only"},
        {PRODUCT ", 'n.bias': [3]", "together with its weight"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        open_peft(test, cases[i][0], "");
        expect_flaw(opened->obstacle, cases[i][1]);
    }
    const char *integers = requote("{'m.lora_A.weight': {'dtype': 'I8', 'shape': [2, 2], 'data_offsets': [0, 4]}}");
    expect_ok(open_adapter_source(test, safetensors_with_header(integers, 4), NULL, 1));
    expect_flaw(opened->obstacle, "is int8 [2, 2]; it must be float32");
}

TEST(test_key_that_is_the_path_counts_when_no_pattern_matches) {
    open_peft(test, "'m[0].lora_A.weight': [2, 3], 'm[0].lora_B.weight': [5, 2]", "'alpha_pattern': {'m[0]': 1}");
    expect(change_at("m[0]")->scale == 0.5);
}

TEST(test_pattern_matches_the_path_or_what_follows_a_dot) {
    static const struct {
        const char *pattern;
        const char *path;
        bool matches;
    } cases[] = {
        {"query", "query", true},
        {"query", "a.query", true},
        {"query", "a.subquery", false},
        {"query", "query.a", false},
        {"a.query", "query", false},
        {"a.b", "x.a_b", true},
        {"a.b", "aéb", true},
        {"q|v", "a.v", true},
        {"q|v", "q.a", false},
        {"^a\\.b", "x.a.b", false},
        {"\\d+\\.q", "layer.12.q", true},
        {"(?!x)\\w", "a.x", false},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        /* A group takes a plain name through the general engine, which must agree. */
        char text[64];
        snprintf(text, sizeof text, i % 2 ? "(?:%s)" : "%s", cases[i / 2].pattern);
        json_auto_t *numbers = json_pack("{si}", text, 1);
        pattern_map *map;
        double value = 0;
        expect_ok(pattern_map_create(numbers, &map, &test->error));
        expect_ok(pattern_map_look_up(map, cases[i / 2].path, &value, &test->error));
        expect_that((value != 0) == cases[i / 2].matches, "'%s' on '%s'", text, cases[i / 2].path);
        pattern_map_destroy(map);
    }
}

TEST(test_pattern_that_is_ambiguous_or_too_slow_fails) {
    module_pattern *pattern;
    bool matches;
    expect_failure(module_pattern_create("a{,2}", &pattern, &test->error), RABBET_INVALID_ARGUMENT, "'a{,2}'");
    expect_ok(module_pattern_create("(a+)+", &pattern, &test->error));
    expect_failure(module_pattern_match(pattern, "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab", &matches, &test->error),
                   RABBET_LIMIT_EXCEEDED, "(a+)+");
    module_pattern_destroy(pattern);
}

TEST(test_first_key_in_the_file_wins) {
    static const char *const maps[] = {"{'x': 9, 'a.m': 2, 'm': 9, 'm|n': 9}", "{'m': 2, 'a.m': 9}",
                                       "{'...': 2, 'a.m': 9}", "{'x|y': 9, 'm|n': 2, 'm': 9, '.*': 9}"};
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        char settings[128];
        snprintf(settings, sizeof settings, "'alpha_pattern': %s", maps[i]);
        open_peft(test, "'a.m.lora_A.weight': [2, 3], 'a.m.lora_B.weight': [5, 2]", settings);
        expect_that(!opened->obstacle && change_at("a.m")->scale == 1, "%s", maps[i]);
    }
}

TEST(test_a_key_for_each_of_many_modules_stays_within_the_limit_on_work) {
    json_auto_t *numbers = json_object();
    for (int i = 0; i < 60000; i++) {
        char path[64];
        snprintf(path, sizeof path, "layers.%d.experts.%d.up_proj", i / 300, i % 300);
        json_object_set_new(numbers, path, json_integer(i));
    }
    pattern_map *map;
    expect_ok(pattern_map_create(numbers, &map, &test->error));
    for (int i = 0; i < 60000; i++) {
        char path[64];
        snprintf(path, sizeof path, "model.layers.%d.experts.%d.up_proj", i / 300, i % 300);
        double value = -1;
        expect_ok(pattern_map_look_up(map, path, &value, &test->error));
        expect(value == i);
    }
    pattern_map_destroy(map);
}

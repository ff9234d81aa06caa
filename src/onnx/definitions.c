/* The tables of ONNX's operators, and of ONNX Runtime's that exporters and quantisers write. */
#include "onnx/definition.h"

#include "base/text.h"
#include "onnx/operators/operators.h"
#include "onnx/rules.h"

#include <string.h>

static const onnx_decoder_role rotary_embedding = {.cosines = 1};

static const onnx_definition standard[] = {
    /* Element by element. */
    {"Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Clip Cos Cosh Erf Exp Expm1 Floor HardSwish Log Log1p Mish "
     "Neg Not PRelu Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh",
     "0", .shapes = "=0"},
    {"Celu Elu Swish ThresholdedRelu", "0", "=0", .defaults = "alpha=1"},
    {"Gelu", "0", "=0", .defaults = "approximate=none"},
    {"HardSigmoid", "0", "=0", .defaults = "alpha=2e-1 beta=5e-1"},
    {"LeakyRelu", "0", "=0", .defaults = "alpha=1e-2"},
    {"Shrink", "0", "=0", .defaults = "bias=0 lambd=5e-1"},
    {"IsInf", "bool", "=0", .defaults = "detect_negative=1 detect_positive=1"},
    {"IsNaN RegexFullMatch", "bool", .shapes = "=0"},
    {"Add BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Mean Min Mul Pow StringConcat Sub Sum", "0",
     .rule = rule_broadcast},
    {"Mod", "0", NULL, rule_broadcast, .defaults = "fmod=0"},
    {"And Equal Greater GreaterOrEqual Less LessOrEqual Or Xor", "bool", .rule = rule_broadcast},
    {"Where", "1", .rule = rule_broadcast},
    {"GeGLU SwiGLU", "0", .shapes = "~0"},

    /* Changes of type. */
    {"Cast", "@to", "=0", rule_copy, .defaults = "round_mode=up saturate=1"},
    {"CastLike", "1", "=0", rule_copy, .defaults = "round_mode=up saturate=1"},
    {"BitCast", "@to", .shapes = "=0"},
    {"QuantizeLinear", "2|@output_dtype|uint8", "=0",
     .defaults = "axis=1 block_size=0 output_dtype=0 precision=0 saturate=1"},
    {"DequantizeLinear", "@output_dtype|1", "=0", .defaults = "axis=1 block_size=0 output_dtype=0"},
    {"DynamicQuantizeLinear", "uint8 float32 uint8", .shapes = "=0 0"},
    {"DequantizePacked", .types = "@output_dtype|float32"},
    {"Pack", .types = "@output_type|uint8"},
    {"Unpack", .types = "uint8"},

    /* Moving elements. */
    {"Identity", "0", "=0", .rule = rule_copy},
    {"Dropout", "0 bool", .shapes = "=0"},
    {"Shape", "int64", "1", rule_shape, .defaults = "start=0"},
    {"Size SequenceLength", "int64", .shapes = "0"},
    {"Reshape", "0", NULL, rule_reshape, .defaults = "allowzero=0"},
    {"Flatten", "0", "2", rule_flatten, .defaults = "axis=1"},
    {"Squeeze", "0", .rule = rule_squeeze},
    {"Unsqueeze", "0", .rule = rule_unsqueeze},
    {"Transpose", "0", .rule = rule_transpose},
    {"Concat", "0", .rule = rule_concat},
    {"Split", "0", NULL, rule_split, .defaults = "axis=0"},
    {"Slice", "0", "~0", .rule = rule_slice},
    {"Expand", "0", .rule = rule_expand},
    {"Pad", "0", "~0", rule_pad, .defaults = "mode=constant"},
    {"Gather", "0", NULL, rule_gather, .defaults = "axis=0"},
    {"GatherElements", "0", "=1", .defaults = "axis=0"},
    {"GatherND", "0", NULL, rule_gather_nd, .defaults = "batch_dims=0"},
    {"Scatter ScatterElements", "0", "=0", .defaults = "axis=0 reduction=none"},
    {"ScatterND", "0", "=0", .defaults = "reduction=none"},
    {"Trilu", "0", "=0", .defaults = "upper=1"},
    {"ReverseSequence TensorScatter", "0", .shapes = "=0"},
    {"CenterCropPad DepthToSpace GridSample MaxUnpool Resize SpaceToDepth Tile Upsample", "0", .shapes = "~0"},
    {"MaxRoiPool RoiAlign STFT", "0", .shapes = "4"},
    {"AffineGrid Col2Im Compress", .types = "0"},

    /* Making tensors. The reader gives a Constant its type. */
    {"Constant", .types = "?"},
    {"ConstantOfShape", "float32", .rule = rule_constant_of_shape},
    {"Range", "0", .shapes = "1"},
    {"OneHot", .types = "2"},
    {"Bernoulli EyeLike RandomNormalLike RandomUniformLike", "@dtype|0", .shapes = "=0"},
    {"RandomNormal RandomUniform", .types = "@dtype|float32"},
    {"Multinomial", "@dtype|int32", .shapes = "2"},
    {"BlackmanWindow HammingWindow HannWindow", "@output_datatype|float32", .shapes = "1"},
    {"MelWeightMatrix", "@output_datatype|float32", .shapes = "2"},
    {"ImageDecoder", "uint8", .shapes = "3"},

    /* Along axes. */
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
     "ReduceSumSquare",
     "0", NULL, rule_reduce, .defaults = "keepdims=1 noop_with_empty_axes=0"},
    {"ArgMax ArgMin", "int64", NULL, rule_arg_reduce, .defaults = "axis=0 keepdims=1 select_last_index=0"},
    {"CumProd CumSum", "0", "=0", .defaults = "exclusive=0 reverse=0"},
    {"Hardmax LogCumSumExp LogSoftmax LRN MeanVarianceNormalization Softmax", "0", .shapes = "=0"},
    {"LpNormalization", "0", "=0", .defaults = "axis=-1 p=2"},
    {"GroupNormalization InstanceNormalization", "0", "=0", .defaults = "epsilon=1e-5"},
    {"BatchNormalization", "0 3", "=0 ?", .defaults = "epsilon=1e-5 momentum=9e-1 training_mode=0"},
    {"LayerNormalization", "0 @stash_type|float32", "=0 ~0", .defaults = "axis=-1 epsilon=1e-5 stash_type=1"},
    /* The second is ONNX Runtime's, which has it in ONNX's domain. */
    {"RMSNormalization SimplifiedLayerNormalization", "1 @stash_type|float32", "=0 ?",
     .defaults = "axis=-1 epsilon=1e-5 stash_type=1"},
    {"TopK", "0 int64", "~0", .defaults = "axis=-1 largest=1 sorted=1"},
    {"Unique", "0 int64", .shapes = "? 1"},
    {"NonMaxSuppression NonZero", "int64", .shapes = "2"},
    {"DFT", "0", .shapes = "~0"},
    {"Det Einsum GroupedMatMul NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", .types = "0"},

    /* Products and windows. */
    {"MatMul", "0", .rule = rule_matmul},
    {"MatMulInteger", "int32", .rule = rule_matmul},
    {"QLinearMatMul", "7", .rule = rule_matmul},
    {"Gemm", "0", "2", rule_gemm, .defaults = "alpha=1 beta=1 transA=0 transB=0"},
    {"Conv", "0", NULL, rule_window, .defaults = "auto_pad=NOTSET group=1"},
    {"ConvInteger", "int32", NULL, rule_window, .defaults = "auto_pad=NOTSET group=1"},
    {"QLinearConv", "7", NULL, rule_window, .defaults = "auto_pad=NOTSET group=1"},
    {"AveragePool LpPool MaxPool", "0 int64", NULL, rule_window, .defaults = "auto_pad=NOTSET ceil_mode=0"},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool", "0", .rule = rule_global_pool},
    {"ConvTranspose DeformConv", "0", .shapes = "~0"},

    /* Layers with state. */
    {"GRU LSTM RNN", "0", .shapes = "4 3"},
    {"Attention", "0 0 2 0", "~0 4", rule_attention, .defaults = "is_causal=0 qk_matmul_output_mode=0 softcap=0"},
    {"RotaryEmbedding", "0", "=0", .defaults = "interleaved=0 rotary_embedding_dim=0", &rotary_embedding},
    {"LinearAttention", "0 3|0", "3 4 ?", rule_keeps_batch,
     .defaults = "chunk_size=64 scale=0 update_rule=gated_delta v_num_heads=0"},
    {"CausalConvWithState", "0", "=0 ~0", .defaults = "activation=none dilation=1"},

    /* Control flow, containers and strings. */
    {"If", "?", .rule = rule_if},
    {"Loop Scan SequenceMap", "?", .rule = rule_loop},
    {"SequenceConstruct SequenceErase SequenceInsert SplitToSequence", "0", .rule = rule_sequence},
    {"SequenceEmpty", "@dtype|float32", .rule = rule_sequence},
    {"ConcatFromSequence OptionalGetElement SequenceAt", "0", .rule = rule_element},
    {"Optional", "0", .rule = rule_optional},
    {"OptionalHasElement", "bool", .shapes = "0"},
    {"StringNormalizer StringSplit", .types = "string int64"},
    {"TfIdfVectorizer", "float32", .shapes = "~0"},
    {0},
};

static const onnx_definition machine_learning[] = {
    {"ArrayFeatureExtractor Binarizer Imputer TreeEnsemble", .types = "0"},
    {"FeatureVectorizer LinearRegressor Normalizer OneHotEncoder SVMRegressor Scaler TreeEnsembleRegressor",
     .types = "float32"},
    {"CastMap CategoryMapper LabelEncoder LinearClassifier SVMClassifier TreeEnsembleClassifier", "int64 float32",
     .rule = rule_labels},
    {"DictVectorizer", "?", .shapes = "2"},
    {"ZipMap", "?", .rule = rule_sequence},
    {0},
};

static const onnx_decoder_role microsoft_rotary_embedding = {.cosines = 2};
static const onnx_decoder_role group_query_attention = {
    .state = {{3, 1, SHARING_APPENDS}, {4, 2, SHARING_APPENDS}},
    .state_attributes = "num_heads=* kv_num_heads=* scale=* softcap=* do_rotary=* rotary_interleaved=* "
                        "local_window_size=* smooth_softmax=* qk_norm_epsilon=* sliding_window_cache=*",
    .lengths = 5,
    .cosines = 7,
    .bias = 10};
static const onnx_decoder_role linear_attention = {
    .state = {{3, 1, SHARING_OVERWRITES}},
    .state_attributes = "q_num_heads=* kv_num_heads=* scale=* update_rule=* chunk_size=*"};
static const onnx_decoder_role causal_convolution = {.state = {{3, 1, SHARING_OVERWRITES}},
                                                     .state_attributes = "ndim=* activation=*"};

static const onnx_definition microsoft[] = {
    {"BiasAdd BiasGelu FastGelu Gelu GroupNorm QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QuickGelu SkipGroupNorm "
     "MoE QMoE",
     "0", .shapes = "=0"},
    {"BiasSplitGelu FusedConv GatedAdd NhwcConv QLinearAveragePool QLinearGlobalAveragePool", "0", .shapes = "~0"},
    {"FusedGemm FusedMatMul GemmFastGelu QLinearAdd QLinearMul", .types = "0"},
    {"QLinearConcat QLinearWhere", .types = "1"},
    {"QGemm", "8|float32", .shapes = "2"},
    {"QuantizeLinear", "2|uint8", .shapes = "=0"},
    {"DequantizeLinear", "1", .shapes = "=0"},
    {"DynamicQuantizeMatMul", "float32", .rule = rule_matmul},
    {"MatMulIntegerToFloat", "2", .rule = rule_matmul},
    {"DynamicQuantizeLSTM", "float32", .shapes = "4 3"},
    {"MatMulNBits", "0", NULL, rule_matmul_nbits, .defaults = "accuracy_level=0 bits=4 weight_prepacked=0"},
    {"MatMulBnb4", "0", .shapes = "~0"},
    {"GatherBlockQuantized", "2", NULL, rule_gather, .defaults = "bits=4 block_size=128 gather_axis=0 quantize_axis=1"},
    {"SkipLayerNormalization SkipSimplifiedLayerNormalization", "0 float32 float32 0", "=0 ? ? =0",
     .defaults = "epsilon=1e-12"},
    {"EmbedLayerNormalization", "2 int32 2", "3 1 3", .rule = rule_keeps_batch},
    {"Attention", "0", "3 5", rule_keeps_batch, .defaults = "do_rotary=0 unidirectional=0"},
    {"QAttention", "2", "3 5", .rule = rule_keeps_batch},
    {"DecoderMaskedMultiHeadAttention MultiHeadAttention", "0 0 0 ?", "3 4", rule_keeps_batch,
     .defaults = "unidirectional=0"},
    {"SparseAttention", "0", "3 4", .rule = rule_keeps_batch},
    {"PagedAttention", "0 3", .shapes = "2 ?"},
    {"GroupQueryAttention", "0 3|0 4|0 0", "3 4", rule_keeps_batch,
     "causal=1 do_rotary=0 k_quant_type=NONE kv_cache_bit_width=0 local_window_size=-1 qk_norm_epsilon=1e-6 "
     "qk_output=0 rotary_interleaved=0 sliding_window_cache=0 smooth_softmax=-1 v_quant_type=NONE",
     &group_query_attention},
    {"RotaryEmbedding", "0", "=0", .role = &microsoft_rotary_embedding},
    {"MRotaryEmbedding", "0", .shapes = "=0"},
    {"LinearAttention", "0 3|0", "3 ?", rule_keeps_batch,
     "chunk_size=64 scale=0 state_window=0 update_rule=gated_delta", &linear_attention},
    {"LinearAttentionGate", "0", .shapes = "=0 =3"},
    {"GatedRMSNorm", "0", "=0", .defaults = "activation=silu epsilon=1e-5"},
    {"GatedDeltaNet", "0 float32", "? 4 ?",
     .defaults = "beta_activation=none chunk_size=64 gate_activation=none gate_lower_bound=-5 qk_l2_norm=0 scale=0 "
                 "state_update_capacity=0 update_rule=gated_delta"},
    {"CausalConvWithState", "0", "~0 ?", NULL,
     "activation=none channels_last=0 dilation=1 input_channel_offset=0 input_channels=0 ndim=1 "
     "state_channels_last=-1 state_length=0 state_update_capacity=0 state_window=0",
     &causal_convolution},
    {0},
};

static const onnx_definition *search(const onnx_definition *table, const char *op_type) {
    while (table->op_types && !text_find_word(table->op_types, op_type))
        table++;
    return table->op_types && !strchr(op_type, ' ') ? table : NULL;
}

const onnx_definition *onnx_definition_find(onnx_model *model, const char *domain, const char *op_type) {
    if (strcmp(domain, OWN_DOMAIN) == 0) {
        const own_operator *own = own_operator_find(op_type);
        return own ? &own->definition : NULL;
    }
    if (domain[0])
        return strcmp(domain, ONNX_MICROSOFT) == 0 ? search(microsoft, op_type)
               : strcmp(domain, "ai.onnx.ml") == 0 ? search(machine_learning, op_type)
                                                   : NULL;
    /* Nearly all nodes are of the longest table. */
    const onnx_definition *found = name_map_get(&model->definitions, op_type);
    if (!found && (found = search(standard, op_type)))
        model->exhausted |= !name_map_put(&model->definitions, model->memory, op_type, found);
    return found;
}

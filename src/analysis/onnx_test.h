/* Saving a model and its data as one of ONNX's test cases. */
#ifndef RABBET_ANALYSIS_ONNX_TEST_H
#define RABBET_ANALYSIS_ONNX_TEST_H

#include "onnx/graph.h"
#include "tensor/tensor_set.h"

/** Refuses a folder that has a model or a data set, which a new one would be mixed with. */
rabbet_status onnx_check_test_folder(const char *folder, rabbet_error *error);

/** Writes model.onnx and test_data_set_0. External data is read from `source_dir` into the model. */
rabbet_status onnx_save_test(const onnx_model *model, const char *source_dir, const tensor_set *values,
                             const char *folder, arena *memory, rabbet_error *error);

#endif

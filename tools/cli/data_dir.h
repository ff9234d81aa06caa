/* Folders of tensors: ONNX's input_N.pb and output_N.pb, or NAME.npy. */
#ifndef RABBET_TOOLS_CLI_DATA_DIR_H
#define RABBET_TOOLS_CLI_DATA_DIR_H

#include "tensor/signature.h"

/** NAME.npy for each port, made safe as a file name and distinct from the others. NULL when memory has run out. */
const char **data_file_names(const port_list *ports, arena *memory);

/** Fills the slots of `tensors` that are NULL from the folder's files, as they are. `role` is "input" or "output". */
rabbet_status data_dir_read(const char *dir, const char *role, const port_list *ports, arena *memory,
                            rabbet_tensor **tensors, rabbet_error *error);

#endif

#include "formats/format.h"
const model_format rknn_format = {.name = "rknn"};

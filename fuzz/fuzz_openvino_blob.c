/* What is read of an exported OpenVINO blob without the runtime. */
#include "harness.h"

#include "formats/executorch/delegate.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    blob_origin origin = openvino_blob_origin((mapping){bytes, size});
    require(memchr(origin.text, 0, sizeof origin.text));
    return 0;
}

#include "backends/registry.h"
static rabbet_status none(void) { return RABBET_BACKEND_UNAVAILABLE; }
#define N (void *)none
const rabbet_backend coreml_backend = {.struct_size = sizeof(rabbet_backend), .version = RABBET_BACKEND_VERSION, .name = "coreml", .formats = (const char *const[]){"coreml", NULL}, .create_runtime = N, .destroy_runtime = N, .compile = N, .load_model = N, .destroy_model = N, .create_session = N, .destroy_session = N, .bind_input = N, .bind_output = N, .run = N, .get_output = N};

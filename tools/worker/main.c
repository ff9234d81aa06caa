/* rabbet-worker: the process in which models are parsed and compiled. */
#include "compile/worker.h"

#include <unistd.h>

int main(void) {
    /* The vendors' destructors would only delay the parent. */
    _exit(worker_serve());
}

/* What the Gated DeltaNet benchmark times. Each process is one subject, and one shape of call. */
#ifndef RABBET_BENCH_GDN_H
#define RABBET_BENCH_GDN_H

#include "kernels/isa.h"
#include "rabbet/gdn.h"

/** Starts the runtime's threads. `call.state` is the first of `states`, which lie one after another. */
void linear_attention_open(const char *library, const char *model, int threads, const rabbet_gdn_call *call,
                           size_t states);
void linear_attention_run(size_t state);

/** Does multiply-adds that wait for nothing, on the widest registers of `isa`, and returns how many. */
double saturate_fma(isa_level isa);

/** In place, on the same registers. `floats` is whole cache lines. */
void negate_floats(isa_level isa, float *floats, size_t count);

_Noreturn void give_up(const char *reason);

#endif

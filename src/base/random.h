/* Random numbers that a seed settles, on any machine. */
#ifndef RABBET_BASE_RANDOM_H
#define RABBET_BASE_RANDOM_H

#include <math.h>
#include <stdint.h>

/** SplitMix64, as a fraction of 1. */
static inline double next_fraction(uint64_t *state) {
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return ldexp((double)((mixed ^ mixed >> 31) >> 11), -53);
}

#endif

/* Run-time choice between AVX2 kernels and their portable twins.
 *
 * A kernel `f` has `f_portable`, and `f_avx2` marked TARGET_AVX2 under `#if HAVE_AVX2`.
 * VARVE_SIMD=portable in the environment turns the latter off, so that tests can run both. */
#ifndef BASE_CPU_H
#define BASE_CPU_H

#include <stdbool.h>

#if defined(__x86_64__)
#define HAVE_AVX2 1
#define TARGET_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define CPU_PICK(kernel) (cpu_has_avx2() ? kernel##_avx2 : kernel##_portable)
#else
#define HAVE_AVX2 0
#define CPU_PICK(kernel) kernel##_portable
#endif

/* Cheap enough to ask once per kernel call. */
bool cpu_has_avx2(void);

/* The cores this process may run on; at least 1. */
unsigned cpu_count(void);

#endif

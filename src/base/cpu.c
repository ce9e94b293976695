#include "base/cpu.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Written once, while the library loads. */
static bool avx2_usable;

__attribute__((constructor)) static void detect_features(void)
{
#if HAVE_AVX2
    const char *choice = getenv("VARVE_SIMD");

    if (choice && strcmp(choice, "portable") == 0)
        return;
    __builtin_cpu_init();
    avx2_usable = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#endif
}

bool cpu_has_avx2(void)
{
    return avx2_usable;
}

unsigned cpu_count(void)
{
    cpu_set_t cores;

    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        return 1;
    return (unsigned)CPU_COUNT(&cores);
}

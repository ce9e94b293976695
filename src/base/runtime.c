#include "base/runtime.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/ascii.h"
#include "base/limits.h"

static int64_t read_clock_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

const char *uuid_text_skip(const char *text)
{
    static const char shape[] = "xxxxxxxx-xxxx-7xxx-xxxx-xxxxxxxxxxxx";

    for (size_t i = 0; i < UUID_TEXT_SIZE - 1; i++) {
        const bool is_hex = ascii_is_digit(text[i]) || (text[i] >= 'a' && text[i] <= 'f');
        if (shape[i] == 'x' ? !is_hex : text[i] != shape[i])
            return NULL;
    }
    return text + UUID_TEXT_SIZE - 1;
}

int64_t monotonic_us(void)
{
    return read_clock_us(CLOCK_MONOTONIC);
}

uint64_t random_next(uint64_t *state)
{
    *state += UINT64_C(0x9E3779B97F4A7C15);

    uint64_t mixed = *state;
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94D049BB133111EB);
    return mixed ^ (mixed >> 31);
}

static int64_t system_now_us(void *context)
{
    (void)context;
    return read_clock_us(CLOCK_REALTIME);
}

static void system_sleep_us(void *context, int64_t duration_us)
{
    struct timespec left = {duration_us / 1000000, duration_us % 1000000 * 1000};

    (void)context;
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

/* Asks the kernel each time, so that forked children never repeat their parent's names. */
static uint64_t system_random(void *context)
{
    uint64_t value;

    (void)context;
    if (getrandom(&value, sizeof value, 0) == (ssize_t)sizeof value)
        return value;

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    value = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    value ^= (uint64_t)gettid() << 40;
    return random_next(&value);
}

struct runtime runtime_default(void)
{
    return (struct runtime){
        .memory_limit = 512 * MIB,
        .host = {.now_us = system_now_us, .sleep_us = system_sleep_us, .random = system_random},
    };
}

bool runtime_has_own_clock(const struct runtime *runtime)
{
    return runtime->host.now_us != system_now_us;
}

int64_t runtime_now_us(const struct runtime *runtime)
{
    return runtime->host.now_us(runtime->host.context);
}

void runtime_sleep_us(const struct runtime *runtime, int64_t duration_us)
{
    runtime->host.sleep_us(runtime->host.context, duration_us);
}

uint64_t runtime_random(const struct runtime *runtime)
{
    return runtime->host.random(runtime->host.context);
}

void runtime_uuid(const struct runtime *runtime, char text[UUID_TEXT_SIZE])
{
    const uint64_t millis = (uint64_t)(runtime_now_us(runtime) / 1000);
    const uint64_t first = runtime_random(runtime);
    const uint64_t second = runtime_random(runtime);

    snprintf(text, UUID_TEXT_SIZE,
             "%08" PRIx64 "-%04" PRIx64 "-7%03" PRIx64 "-%04" PRIx64 "-%012" PRIx64,
             (millis >> 16) & 0xFFFFFFFF, millis & 0xFFFF, first & 0xFFF,
             0x8000 | ((first >> 12) & 0x3FFF), second & 0xFFFFFFFFFFFF);
}

varve_status progress_report(const varve_progress *progress, const char *stage, uint64_t done,
                             uint64_t total, varve_error *err)
{
    if (!progress || !progress->report || progress->report(progress->context, stage, done, total))
        return VARVE_OK;
    return error_set(err, VARVE_CANCELLED, "cancelled");
}

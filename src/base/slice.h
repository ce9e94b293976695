/* A borrowed range of bytes. */
#ifndef BASE_SLICE_H
#define BASE_SLICE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const uint8_t *data;
    size_t length;
};

/* The arguments for a "%.*s" in a message, cut to a length that leaves room for the rest. */
#define SLICE_ARGS(s) (int)((s).length < 200 ? (s).length : 200), (const char *)(s).data

/* The same for text that is not a message, and so must not be cut. */
#define SLICE_WHOLE(s) (int)(s).length, (const char *)(s).data

static inline struct slice slice_of(const void *data, size_t length)
{
    return (struct slice){data, length};
}

static inline struct slice slice_of_text(const char *text)
{
    return slice_of(text, strlen(text));
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

/* The same without a call, for loops over keys. Neighbours in order mostly differ at the end. */
static inline bool slice_equal_short(struct slice a, struct slice b)
{
    uint64_t words[2];

    if (a.length != b.length || a.length < sizeof *words)
        return slice_equal(a, b);
    for (size_t end = a.length;; end -= sizeof *words) {
        const size_t start = end > sizeof *words ? end - sizeof *words : 0;

        memcpy(&words[0], a.data + start, sizeof *words);
        memcpy(&words[1], b.data + start, sizeof *words);
        if (words[0] != words[1] || start == 0)
            return words[0] == words[1];
    }
}

/* Unsigned byte order; a prefix comes first. */
static inline int slice_compare(struct slice a, struct slice b)
{
    const size_t shared = a.length < b.length ? a.length : b.length;
    const int order = shared ? memcmp(a.data, b.data, shared) : 0;

    if (order)
        return order;
    return (a.length > b.length) - (a.length < b.length);
}

static inline bool slice_starts_with(struct slice s, struct slice prefix)
{
    return s.length >= prefix.length && slice_equal(slice_of(s.data, prefix.length), prefix);
}

/* For qsort, of C strings. */
static inline int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

#endif

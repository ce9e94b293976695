/* A binding's retention policy, in the user's words and as it is stored. */
#ifndef STREAM_POLICY_H
#define STREAM_POLICY_H

#include "base/json_reader.h"

#define POLICY_TEXT_SIZE 80

enum policy_kind {
    POLICY_UNKNOWN, /* Also a known kind whose amount cannot be read. It deletes nothing. */
    POLICY_MIRROR_LOG,
    POLICY_KEEP,
    POLICY_KEEP_UNTIL_SOURCE_DELETED,
    POLICY_TIME_TO_LIVE,
    POLICY_MAX_ROWS,
};

struct policy {
    enum policy_kind kind;
    int64_t amount; /* Microseconds or rows. */
};

/* The stored form of `text`, for json_decref. `text` may also be that form itself. */
varve_status policy_parse(const char *text, json_t **out, varve_error *err);

/* NULL is the default policy. */
struct policy policy_read(const json_t *stored);

/* As the user would write it, or "unknown". */
void policy_format(struct policy policy, char text[POLICY_TEXT_SIZE]);

/* Sentences that say what it will delete from `table`. */
void policy_explain(struct policy policy, const char *table, bool has_log, struct buf *out);

static inline bool policy_drops_table(struct policy policy)
{
    return policy.kind == POLICY_MIRROR_LOG || policy.kind == POLICY_KEEP_UNTIL_SOURCE_DELETED;
}

#endif

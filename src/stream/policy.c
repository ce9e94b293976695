#include "stream/policy.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"

static const struct {
    const char *word;
    const char *kind;
    const char *amount; /* The member that holds it, or NULL. */
} spellings[] = {
    [POLICY_UNKNOWN] = {"unknown"},
    [POLICY_MIRROR_LOG] = {"mirror-log", "mirror_log"},
    [POLICY_KEEP] = {"keep", "keep"},
    [POLICY_KEEP_UNTIL_SOURCE_DELETED] = {"keep-until-source-deleted", "keep_until_source_deleted"},
    [POLICY_TIME_TO_LIVE] = {"ttl", "time_to_live", "ttl_micros"},
    [POLICY_MAX_ROWS] = {"max-rows", "max_rows", "rows"},
};

static enum policy_kind kind_of(const json_t *stored)
{
    const char *name = json_string_value(json_object_get(stored, "kind"));

    for (size_t kind = POLICY_MIRROR_LOG; name && kind < COUNT_OF(spellings); kind++) {
        if (strcmp(name, spellings[kind].kind) == 0)
            return (enum policy_kind)kind;
    }
    return POLICY_UNKNOWN;
}

struct policy policy_read(const json_t *stored)
{
    const enum policy_kind kind = stored ? kind_of(stored) : POLICY_KEEP;

    if (!spellings[kind].amount)
        return (struct policy){kind};

    const int64_t amount = json_integer_value(json_object_get(stored, spellings[kind].amount));
    return amount > 0 ? (struct policy){kind, amount} : (struct policy){POLICY_UNKNOWN};
}

static bool read_words(const char *text, struct policy *out)
{
    const char *equals = strchr(text, '=');
    const struct slice word = slice_of(text, strcspn(text, "="));

    for (size_t kind = POLICY_MIRROR_LOG; kind < COUNT_OF(spellings); kind++) {
        if (!slice_equal(word, slice_of_text(spellings[kind].word)))
            continue;
        out->kind = (enum policy_kind)kind;
        if (!spellings[kind].amount || !equals)
            return !spellings[kind].amount && !equals;

        const struct slice amount = slice_of_text(equals + 1);
        return (kind == POLICY_MAX_ROWS ? int64_parse : duration_parse_typed)(amount,
                                                                              &out->amount) &&
               out->amount > 0;
    }
    return false;
}

static varve_status parse_stored_form(const char *text, json_t **out, varve_error *err)
{
    const varve_status rc = json_parse(slice_of_text(text), out, err);

    if (rc == VARVE_NO_MEMORY)
        return rc;
    if (json_is_string(json_object_get(*out, "kind")) && policy_read(*out).kind == kind_of(*out))
        return VARVE_OK;
    json_decref(*out);
    *out = NULL;
    return error_set(err, VARVE_INVALID,
                     "a policy in JSON is an object with a \"kind\", and the amount above 0 that "
                     "the kind needs, not %.200s",
                     text);
}

varve_status policy_parse(const char *text, json_t **out, varve_error *err)
{
    struct policy policy = {0};

    *out = NULL;
    if (*text == '{')
        return parse_stored_form(text, out, err);
    if (strncmp(text, "ttl=", 4) == 0 && duration_is_ambiguous(slice_of_text(text + 4)))
        return error_set(err, VARVE_INVALID, "in '%.200s', " DURATION_AMBIGUOUS, text);
    if (!read_words(text, &policy))
        return error_set(err, VARVE_INVALID,
                         "the policy must be mirror-log, keep, keep-until-source-deleted, "
                         "ttl=DURATION or max-rows=N, with an amount above 0, not '%.200s'",
                         text);

    const char *kind = spellings[policy.kind].kind;
    const char *amount = spellings[policy.kind].amount;
    *out = amount ? json_pack("{sssI}", "kind", kind, amount, (json_int_t)policy.amount)
                  : json_pack("{ss}", "kind", kind);
    return *out ? VARVE_OK : error_no_memory(err);
}

static void format_amount(struct policy policy, char text[TIME_TEXT_SIZE])
{
    if (policy.kind == POLICY_TIME_TO_LIVE && policy.amount % US_PER_SECOND == 0)
        duration_format(policy.amount, text);
    else
        (void)snprintf(text, TIME_TEXT_SIZE, "%" PRId64 "%s", policy.amount,
                       policy.kind == POLICY_TIME_TO_LIVE ? "us" : "");
}

void policy_format(struct policy policy, char text[POLICY_TEXT_SIZE])
{
    char amount[TIME_TEXT_SIZE] = "";

    if (spellings[policy.kind].amount)
        format_amount(policy, amount);
    (void)snprintf(text, POLICY_TEXT_SIZE, "%s%s%s", spellings[policy.kind].word,
                   *amount ? "=" : "", amount);
}

void policy_explain(struct policy policy, const char *table, bool has_log, struct buf *out)
{
    char amount[TIME_TEXT_SIZE];
    char name[POLICY_TEXT_SIZE];

    format_amount(policy, amount);
    policy_format(policy, name);
    buf_put_format(out, "Policy %s: ", name);
    if (policy.kind == POLICY_MIRROR_LOG)
        buf_put_text(out, "rows are deleted once the topic drops the messages that made them");
    else if (policy.kind == POLICY_TIME_TO_LIVE)
        buf_put_format(out, "rows are deleted %s after they were written to the table", amount);
    else if (policy.kind == POLICY_MAX_ROWS)
        buf_put_format(out, "all but the newest %s rows are deleted", amount);
    else if (policy.kind == POLICY_UNKNOWN)
        buf_put_text(out, "this version of Varve cannot apply it, so no row is deleted");
    else
        buf_put_text(out,
                     has_log ? "no row is deleted when its message expires" : "no row is deleted");
    buf_put_text(out, ".");
    if (has_log)
        buf_put_format(out, " If the topic is deleted, the table %s is %s.", table,
                       policy_drops_table(policy) ? "dropped, with its dead letters" : "kept");
}

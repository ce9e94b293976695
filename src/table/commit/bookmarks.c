#include "table/commit/bookmarks.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/ascii.h"
#include "base/limits.h"
#include "base/number_text.h"
#include "table/commit/transaction_parts.h"

#define NAME_MAX_BYTES 64
#define VALUE_MAX_BYTES MIB
#define KEY_SIZE (sizeof BOOKMARK_PREFIX + NAME_MAX_BYTES)

static varve_status make_key(const char *name, char key[KEY_SIZE], varve_error *err)
{
    size_t length = 0;

    while (name &&
           (ascii_is_letter((uint8_t)name[length]) || ascii_is_digit((uint8_t)name[length]) ||
            name[length] == '-' || name[length] == '_'))
        length++;
    if (!length || name[length] || length > NAME_MAX_BYTES)
        return error_set(err, VARVE_INVALID,
                         "a bookmark's name must be 1 to %d letters, digits, '-' or '_'",
                         NAME_MAX_BYTES);
    (void)snprintf(key, KEY_SIZE, "%s%s", BOOKMARK_PREFIX, name);
    return VARVE_OK;
}

/* The value in the property, or "". */
static const char *read_property(const struct metadata *metadata, const char *key,
                                 int64_t *sequence_number)
{
    const char *text = properties_get(&metadata->properties, key);
    const char *colon = text ? strchr(text, ':') : NULL;

    if (colon && int64_parse(slice_of(text, (size_t)(colon - text)), sequence_number))
        return colon + 1;
    *sequence_number = INT64_MAX;
    return "";
}

/* "" if there is none. */
static const char *value_at(const struct metadata *metadata, const struct snapshot *snapshot,
                            const char *key)
{
    const struct snapshot *oldest = NULL;
    int64_t set_at;

    for (size_t steps = 0; snapshot && steps < metadata->snapshot_count; steps++) {
        const char *value = properties_get(&snapshot->summary, key);

        if (value)
            return value;
        oldest = snapshot;
        snapshot = metadata_find_snapshot(metadata, snapshot->parent_id);
    }

    const char *value = read_property(metadata, key, &set_at);
    return oldest && oldest->sequence_number > set_at ? value : "";
}

varve_status bookmark_find(const struct metadata *metadata, const char *name, const char **value,
                           varve_error *err)
{
    char key[KEY_SIZE];

    *value = NULL;
    TRY(make_key(name, key, err));

    const char *found = value_at(metadata, metadata->snapshot, key);
    *value = *found ? found : NULL;
    return VARVE_OK;
}

static varve_status check_expected(const varve_commit_options *options,
                                   const struct metadata *metadata, char key[KEY_SIZE],
                                   varve_error *err)
{
    TRY(make_key(options->bookmark, key, err));
    if (strcmp(value_at(metadata, metadata->snapshot, key), options->bookmark_from) != 0)
        return error_set(err, VARVE_CONFLICT, "another commit has moved the bookmark '%s'",
                         options->bookmark);
    return VARVE_OK;
}

varve_status bookmark_begin(struct transaction *transaction, varve_error *err)
{
    varve_commit_options *options = &transaction->options;
    const char **texts[] = {&options->bookmark, &options->bookmark_from, &options->bookmark_to};
    char key[KEY_SIZE];

    if (!options->bookmark && !options->bookmark_from && !options->bookmark_to)
        return VARVE_OK;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        *texts[i] = arena_strdup(&transaction->arena, *texts[i] ? *texts[i] : "");
        if (!*texts[i])
            return error_no_memory(err);
    }
    if (strlen(options->bookmark_to) > VALUE_MAX_BYTES)
        return error_set(err, VARVE_LIMIT, "a bookmark is longer than the limit of 1 MiB");
    return check_expected(options, transaction->state->metadata, key, err);
}

bool bookmark_moves(const struct transaction *transaction)
{
    const varve_commit_options *options = &transaction->options;

    return options->bookmark && strcmp(options->bookmark_from, options->bookmark_to) != 0;
}

static varve_status write_property(struct transaction *transaction, const char *key,
                                   int64_t sequence_number, const char *value, varve_error *err)
{
    const char *text = arena_format(&transaction->arena, "%" PRId64 ":%s", sequence_number, value);

    return text ? transaction_set_property(transaction, key, text, err) : error_no_memory(err);
}

varve_status bookmark_apply(struct transaction *transaction, const struct metadata *base,
                            varve_error *err)
{
    const varve_commit_options *options = &transaction->options;
    char key[KEY_SIZE];

    if (!options->bookmark)
        return VARVE_OK;
    TRY(check_expected(options, base, key, err));
    if (!bookmark_moves(transaction))
        return VARVE_OK;
    TRY(transaction_set_summary(transaction, key, options->bookmark_to, err));

    /* The property stays when it is cleared, since a rollback may bring a value back to carry. */
    return write_property(transaction, key, base->last_sequence_number + 1, options->bookmark_to,
                          err);
}

/* The snapshot that a rollback goes back to, or else the current one. */
static const struct snapshot *snapshot_to_stand(const struct transaction *transaction,
                                                const struct metadata *base)
{
    const struct snapshot *snapshot = base->snapshot;

    for (size_t i = 0; i < transaction->count.updates; i++) {
        const struct update *update = &transaction->updates[i];

        if (update->kind == UPDATE_SET_REF && strcmp(update->ref.name, BRANCH_MAIN) == 0)
            snapshot = metadata_find_snapshot(base, update->ref.snapshot_id);
    }
    return snapshot;
}

varve_status bookmarks_carry(struct transaction *transaction, const struct metadata *base,
                             bool makes_snapshot, varve_error *err)
{
    const char *moved = bookmark_moves(transaction) ? transaction->options.bookmark : "";
    const struct snapshot *snapshot = snapshot_to_stand(transaction, base);

    for (size_t i = 0; i < base->properties.count; i++) {
        const char *key = base->properties.items[i].name;
        int64_t set_at;

        if (!slice_starts_with(slice_of_text(key), slice_of_text(BOOKMARK_PREFIX)) ||
            strcmp(key + strlen(BOOKMARK_PREFIX), moved) == 0)
            continue;

        const char *value = transaction->forgets_batches ? "" : value_at(base, snapshot, key);
        if (makes_snapshot)
            TRY(transaction_set_summary(transaction, key, value, err));

        /* They differ in a rollback, and after another engine's, whose snapshots this very commit
         * may expire. */
        if (snapshot && strcmp(value, read_property(base, key, &set_at)) != 0)
            TRY(write_property(transaction, key, snapshot->sequence_number - 1, value, err));
    }
    return VARVE_OK;
}

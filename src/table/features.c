/* Which tables this library may read and write.
 *
 * Two guards work together. Varve looks at the lists of features. Timelake looks only at the
 * format version, so a table that it would misread is given a version that it refuses. */
#include "table/features.h"

#include <inttypes.h>

#include "base/buf.h"
#include "base/mem.h"
#include "table/commit/next_snapshot.h"
#include "table/evolve.h"
#include "table/lineage.h"
#include "table/replaced.h"
#include "table/settings/settings.h"

static const struct format_version our_version = {0, 3, 0};
static const struct format_version guard_version = {100, 0, 0};

static bool has_buckets(const struct holdings *table)
{
    return table->contract->buckets != SETTING_NONE;
}

static bool has_further_dedup_columns(const struct holdings *table)
{
    return table->contract->dedup_key.count > table->contract->series_key.count + 1;
}

static bool has_other_dedup_rule(const struct holdings *table)
{
    return table->contract->dedup && table->contract->dedup_rule != DEDUP_LAST;
}

static bool has_primary_key(const struct holdings *table)
{
    if (!table->metadata)
        return table->contract->primary_key.count > 0;
    return !table->contract->time_column && table->metadata->schema->identifier_count > 0;
}

static bool has_year_chunks(const struct holdings *table)
{
    return table->contract->chunk == CHUNK_YEAR;
}

static bool has_delete_files(const struct holdings *table)
{
    return table->delete_files;
}

static bool has_evolved_columns(const struct holdings *table)
{
    return table->metadata && columns_have_evolved(table->metadata);
}

static bool was_replaced(const struct holdings *table)
{
    return table->metadata && replaced_stamp(table->metadata);
}

static bool is_v3(const struct holdings *table)
{
    return table->is_v3;
}

static bool has_row_ids(const struct holdings *table)
{
    return table->row_ids;
}

static const struct {
    const char *name;
    bool (*is_needed)(const struct holdings *table);
    bool only_for_writers;
} features[] = {
    {"buckets", has_buckets},
    {"dedup-key", has_further_dedup_columns},
    {"dedup-rule", has_other_dedup_rule},
    {FEATURE_DELETE_FILES, has_delete_files},
    {"evolved-columns", has_evolved_columns},
    {"primary-key", has_primary_key, .only_for_writers = true},
    {"replaced", was_replaced},
    {"stable-row-ids", has_row_ids, .only_for_writers = true},
    {"v3", is_v3},
    {"year-chunks", has_year_chunks},
};

static varve_status check_features(const struct name_list *list, const char *role, varve_error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        size_t known = 0;

        while (known < COUNT_OF(features) && strcmp(features[known].name, list->names[i]) != 0)
            known++;
        if (known == COUNT_OF(features))
            return error_set(err, VARVE_UNSUPPORTED,
                             "the table needs the %s feature \"%s\", which Varve %s lacks", role,
                             list->names[i], VARVE_VERSION);
    }
    return VARVE_OK;
}

varve_status contract_check_readable(const struct contract *contract, varve_error *err)
{
    const struct format_version *version = &contract->format_version;

    TRY(check_features(&contract->reader_features, "reader", err));
    if (contract->reader_features.count && memcmp(version, &guard_version, sizeof *version) == 0)
        return VARVE_OK;
    /* Before 1.0 a newer minor version may change anything; a newer patch changes nothing. */
    if (version->major == our_version.major && version->minor <= our_version.minor)
        return VARVE_OK;
    return error_set(err, VARVE_UNSUPPORTED,
                     "the table has format version %" PRIu32 ".%" PRIu32 ".%" PRIu32
                     ", and Varve %s reads up to %" PRIu32 ".%" PRIu32,
                     version->major, version->minor, version->patch, VARVE_VERSION,
                     our_version.major, our_version.minor);
}

varve_status contract_check_writable(const struct contract *contract, varve_error *err)
{
    TRY(contract_check_readable(contract, err));
    return check_features(&contract->writer_features, "writer", err);
}

varve_status features_compute(struct arena *arena, const struct holdings *holdings,
                              struct contract *out, varve_error *err)
{
    struct name_list needed = {0};
    struct name_list for_writers = {0};

    TRY(ARENA_NEW(arena, for_writers.names, COUNT_OF(features), err));
    TRY(ARENA_NEW(arena, needed.names, COUNT_OF(features), err));
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        struct name_list *list = features[i].only_for_writers ? &for_writers : &needed;

        if (features[i].is_needed(holdings))
            list->names[list->count++] = features[i].name;
    }
    out->reader_features = needed;
    out->writer_features = for_writers;
    out->format_version = needed.count ? guard_version : our_version;
    return VARVE_OK;
}

/* Recomputing the features in a commit. */

static varve_status store_if_changed(struct transaction *transaction, const char *name,
                                     const struct contract *before, const struct contract *after,
                                     bool *changed, varve_error *err)
{
    const struct setting *setting = setting_find(name);
    const char *old_text;
    const char *new_text;

    TRY(setting_text(setting, before, &transaction->arena, &old_text, err));
    TRY(setting_text(setting, after, &transaction->arena, &new_text, err));
    *changed = strcmp(old_text ? old_text : "", new_text ? new_text : "") != 0;
    return *changed ? transaction_set_property(transaction, setting->property, new_text, err)
                    : VARVE_OK;
}

static varve_status check_present(const struct name_list *needed, const struct name_list *present,
                                  varve_error *err)
{
    for (size_t i = 0; i < needed->count; i++) {
        if (!name_list_has(present, needed->names[i]))
            return error_set(err, VARVE_INVALID,
                             "the commit needs the feature \"%s\", which the table lacks, and "
                             "auto_set_features is off",
                             needed->names[i]);
    }
    return VARVE_OK;
}

static varve_status store_features(struct transaction *transaction, const struct holdings *holdings,
                                   varve_error *err)
{
    const struct contract *before = holdings->contract;
    struct contract after = *before;
    bool changed;

    /* What a feature of another release rests on is not for this one to judge. */
    if (contract_check_writable(before, NULL) != VARVE_OK)
        return VARVE_OK;
    TRY(features_compute(&transaction->arena, holdings, &after, err));
    if (transaction->options.auto_set_features == VARVE_NO) {
        TRY(check_present(&after.reader_features, &before->reader_features, err));
        return check_present(&after.writer_features, &before->writer_features, err);
    }
    TRY(store_if_changed(transaction, "writer-features", before, &after, &changed, err));
    TRY(store_if_changed(transaction, "reader-features", before, &after, &changed, err));
    if (!changed)
        return VARVE_OK;
    return store_if_changed(transaction, "format-version", before, &after, &changed, err);
}

/* For a commit that adds no snapshot, but may go back to another. */
static varve_status find_delete_files(const struct table_state *base,
                                      const struct snapshot *snapshot, bool *found,
                                      varve_error *err)
{
    struct manifest_list *list;

    *found = snapshot && name_list_has(&base->contract.reader_features, FEATURE_DELETE_FILES);
    if (!snapshot || (base->metadata->snapshot && snapshot->id == base->metadata->snapshot->id))
        return VARVE_OK;
    TRY(manifest_list_load(base->store, base->runtime->cache, snapshot, &list, err));
    *found = manifests_hold_deletes(list->files, list->count);
    manifest_list_release(list);
    return VARVE_OK;
}

varve_status features_update(struct transaction *transaction, const struct table_state *base,
                             size_t own_updates, const struct next_snapshot *next, varve_error *err)
{
    const struct change change = {.updates = transaction->updates, .update_count = own_updates};
    struct contract contract = base->contract;
    struct holdings holdings = {&contract, base->metadata};
    struct metadata *updated = NULL;
    varve_status rc;

    if (own_updates) {
        TRY(metadata_apply(base->metadata, &change, NULL, &updated, err));
        holdings.metadata = updated;
        TRY_DONE(contract_from_properties(&transaction->arena, updated->properties.items,
                                          updated->properties.count, &contract, err));
    }
    holdings.is_v3 = holdings.metadata->format_version >= 3;
    holdings.row_ids = next ? holdings.is_v3 : lineage_is_on(holdings.metadata);
    if (next)
        holdings.delete_files = manifests_hold_deletes(next->list->files, next->list->count);
    else
        TRY_DONE(find_delete_files(base, holdings.metadata->snapshot, &holdings.delete_files, err));
    TRY_DONE(store_features(transaction, &holdings, err));
done:
    metadata_release(updated);
    return rc;
}

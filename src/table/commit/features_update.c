/* Recomputing the features in a commit. */
#include "table/commit/next_snapshot.h"
#include "table/features.h"
#include "table/lineage.h"
#include "table/settings/settings.h"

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

#include "table/commit/options.h"

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "table/commit/batch_ids.h"
#include "table/commit/bookmarks.h"
#include "table/commit/transaction_parts.h"
#include "table/lineage.h"
#include "table/replaced.h"
#include "table/settings/settings.h"

static const struct update to_version_3 = {.kind = UPDATE_UPGRADE_FORMAT_VERSION, .number = 3};

varve_status commit_options_check(const varve_commit_options *options, enum storage_format *format,
                                  varve_error *err)
{
    struct contract named = {0};

    if ((unsigned)options->auto_set_features > VARVE_NO ||
        (unsigned)options->use_legacy_format > VARVE_NO)
        return error_set(err, VARVE_INVALID, "a commit option is not a varve_choice");
    if (options->timestamp_nanos < 0 || options->migration_next_row_id < 0)
        return error_set(err, VARVE_INVALID, "%s cannot be negative",
                         options->timestamp_nanos < 0 ? "timestamp_nanos"
                                                      : "migration_next_row_id");
    if (options->storage_format)
        TRY(setting_parse(setting_find("storage-format"), options->storage_format, NULL, &named,
                          err));
    else if (options->use_legacy_format)
        named.storage_format =
            options->use_legacy_format == VARVE_YES ? STORAGE_LEGACY : STORAGE_COMPACT;
    *format = named.storage_format;
    return VARVE_OK;
}

int64_t commit_options_now_us(const varve_commit_options *options, const struct runtime *runtime)
{
    if (options->has_timestamp || options->timestamp_nanos)
        return options->timestamp_nanos / NS_PER_US;
    return runtime_now_us(runtime);
}

varve_status transaction_set_options(struct transaction *transaction,
                                     const varve_commit_options *options,
                                     enum storage_format *format, varve_error *err)
{
    const struct setting *setting = setting_find("storage-format");
    struct contract wanted = {0};
    const char *text;

    if (format)
        *format = transaction->state->contract.storage_format;
    if (!options)
        return VARVE_OK;
    TRY(commit_options_check(options, &wanted.storage_format, err));
    transaction->options = *options;
    transaction->options.storage_format = NULL;
    transaction->options.has_timestamp |= options->timestamp_nanos != 0;
    transaction->options.is_migration |= options->migration_next_row_id != 0;
    TRY(bookmark_begin(transaction, err));
    if (wanted.storage_format == STORAGE_UNSET)
        return VARVE_OK;
    if (!format)
        return error_set(err, VARVE_INVALID, "%s applies only to creation and overwrite",
                         options->storage_format ? "storage_format" : "use_legacy_format");
    *format = wanted.storage_format;
    TRY(setting_text(setting, &wanted, &transaction->arena, &text, err));
    return transaction_set_property(transaction, setting->property, text, err);
}

static varve_status refuse_unnumbered_rows(const struct table_state *base, varve_error *err)
{
    const struct file_set *files;

    TRY(table_state_files(base, &files, err));
    if (!files->rows)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "the table has rows without ids, so use_stable_row_ids needs a migration: "
                     "upgrade it with --stable-row-ids");
}

static varve_status add_upgrade(struct transaction *transaction, const struct table_state *base,
                                varve_error *err)
{
    TRY(lineage_check_names(base->schema, err));
    return transaction_update(transaction, &to_version_3, err);
}

static varve_status change_state(struct table_state **state, const struct change *change,
                                 varve_error *err)
{
    struct table_state *changed;

    TRY(table_state_derive(*state, change, &changed, err));
    table_state_release(*state);
    *state = changed;
    return VARVE_OK;
}

static varve_status become_successor(struct table_state **state, const struct change *change,
                                     varve_error *err)
{
    TRY(change_state(state, change, err));
    (*state)->is_successor = true;
    return VARVE_OK;
}

varve_status transaction_redefine(struct transaction *transaction,
                                  const struct table_definition *definition, bool keeps_batches,
                                  varve_error *err)
{
    struct table_definition own = *definition;

    own.drops_sort_orders = transaction->table->catalog->commits_on_base;
    transaction->replaced = table_state_retain(transaction->state);
    transaction->forgets_batches = !keeps_batches;
    TRY(replaced_plan(&transaction->arena, transaction->state, &own, &transaction->redefinition,
                      err));
    return become_successor(&transaction->state, &transaction->redefinition, err);
}

varve_status transaction_reshape(struct transaction *transaction, const struct change *change,
                                 varve_error *err)
{
    transaction->replaced = table_state_retain(transaction->state);
    transaction->redefinition = *change;
    transaction->keeps_rows = true;
    return become_successor(&transaction->state, change, err);
}

varve_status commit_follow_definition(struct transaction *transaction, struct table_state **base,
                                      varve_error *err)
{
    const struct metadata *metadata = (*base)->metadata;
    const struct metadata *began = transaction->state->metadata;
    const struct change *change = &transaction->redefinition;
    const char *record;

    if (began != metadata && (transaction->count.added || transaction->replaced) &&
        replaced_stamp(began) != replaced_stamp(metadata))
        return error_set(err, VARVE_CONFLICT, "the table has been replaced meanwhile");
    if (!transaction->replaced)
        return VARVE_OK;
    if (!replaced_is_defined_alike(transaction->replaced->metadata, metadata))
        return error_set(err, VARVE_CONFLICT, "another commit has changed its columns meanwhile");
    for (size_t i = 0; i < change->update_count; i++)
        TRY(transaction_update(transaction, &change->updates[i], err));
    if (transaction->table->catalog->commits_on_base)
        TRY(transaction_update(transaction, &(struct update){UPDATE_REMOVE_STALE_SORT_ORDERS},
                               err));
    TRY(replaced_record(&transaction->arena, metadata, transaction->keeps_rows, &record, err));
    TRY(transaction_set_property(transaction, PROPERTY_REPLACED, record, err));
    if (!transaction->keeps_rows)
        TRY(batch_ids_set_aside(transaction, metadata, transaction->forgets_batches, err));
    return become_successor(base, change, err);
}

varve_status commit_options_start_lineage(struct transaction *transaction,
                                          struct table_state **base, varve_error *err)
{
    const varve_commit_options *options = &transaction->options;
    char text[NUMBER_TEXT_SIZE];

    if (!options->use_stable_row_ids && !options->is_migration)
        return VARVE_OK;
    if (!options->is_migration && !lineage_is_on((*base)->metadata))
        TRY(refuse_unnumbered_rows(*base, err));
    if ((*base)->metadata->format_version < 3) {
        TRY(add_upgrade(transaction, *base, err));
        TRY(change_state(base, &(struct change){.updates = &to_version_3, .update_count = 1}, err));
    }

    /* Any snapshot of version 3 numbers the rows that have no ids, so another writer's may have
     * done the work. If not, the summary key makes sure that this commit has one. */
    const int64_t next_row_id = (*base)->metadata->next_row_id;
    if (lineage_is_on((*base)->metadata) && options->migration_next_row_id <= next_row_id)
        return VARVE_OK;
    int64_format(MAX(options->migration_next_row_id, next_row_id), text);
    return transaction_set_summary(transaction, SUMMARY_ROW_IDS_FROM, text, err);
}

varve_status table_commit_options(struct table *table, const varve_commit_options *options,
                                  varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    TRY_DONE(transaction_begin(table, OPERATION_REPLACE, &transaction, err));
    TRY_DONE(transaction_set_options(transaction, options, NULL, err));
    TRY_DONE(transaction_commit(transaction, NULL, err));
done:
    transaction_free(transaction);
    return rc;
}

static varve_status raise_version(void *context, struct transaction *transaction,
                                  const struct table_state *base, varve_error *err)
{
    (void)context;
    return base->metadata->format_version < 3 ? add_upgrade(transaction, base, err) : VARVE_OK;
}

varve_status table_upgrade(struct table *table, bool stable_row_ids, varve_error *err)
{
    const varve_commit_options second_step = {.use_stable_row_ids = true, .is_migration = true};

    TRY(transaction_commit_hook(table, raise_version, NULL, err));
    return stable_row_ids ? table_commit_options(table, &second_step, err) : VARVE_OK;
}

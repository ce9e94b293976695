/* Changes to a table's settings, checked against the very state that they are committed on. */
#include "table/columns.h"
#include "table/commit/batch_files.h"
#include "table/evolve.h"
#include "table/settings/settings.h"

static varve_status change_setting(struct transaction *transaction, const varve_property *given,
                                   struct contract *contract, varve_error *err)
{
    struct arena *arena = transaction_arena(transaction);
    const struct setting *setting;
    const char *stored = NULL;

    if (setting_is_foreign(given->name) ||
        (!given->value && strcmp(given->name, PROPERTY_BATCH_FILES) == 0))
        return transaction_set_property(transaction, given->name, given->value, err);
    TRY(setting_lookup(given->name, &setting, err));
    if (setting->scope != SCOPE_TABLE && setting->scope != SCOPE_SESSION)
        return setting_refuse(setting, "on an existing table", err);
    TRY(setting_parse(setting, given->value, arena, contract, err));
    if (given->value)
        TRY(setting_text(setting, contract, arena, &stored, err));
    return transaction_set_property(transaction, setting->property, stored, err);
}

varve_status settings_change(void *context, struct transaction *transaction,
                             const struct table_state *base, varve_error *err)
{
    const struct properties *settings = context;
    struct contract contract = base->contract;

    for (size_t i = 0; i < settings->count; i++)
        TRY(change_setting(transaction, &settings->items[i], &contract, err));
    return columns_check_contract(base->schema, &contract, err);
}

varve_status table_alter(struct table *table, const varve_property *settings, size_t count,
                         varve_error *err)
{
    struct properties given = {settings, count};

    return transaction_commit_hook(table, settings_change, &given, err);
}

varve_status table_check_alter(struct table *table, const varve_property *settings, size_t count,
                               varve_error *err)
{
    struct properties given = {settings, count};
    struct transaction *transaction;

    TRY(transaction_begin(table, OPERATION_APPEND, &transaction, err));

    const varve_status rc =
        settings_change(&given, transaction, transaction_state(transaction), err);
    transaction_free(transaction);
    return rc;
}

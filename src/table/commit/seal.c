#include "table/commit/transaction.h"

static varve_status seal(void *context, struct transaction *transaction,
                         const struct table_state *base, varve_error *err)
{
    (void)context;
    if (base->version != 1 || base->metadata->snapshot_count)
        return error_set(err, VARVE_CONFLICT, "it has been changed since it was created");
    return transaction_set_property(transaction, PROPERTY_DROPPING, "true", err);
}

varve_status table_seal_unused(struct table *table, varve_error *err)
{
    if (!table->catalog->commits_on_base)
        return error_set(err, VARVE_UNSUPPORTED, "its catalog cannot keep other writers out");
    return transaction_commit_hook(table, seal, NULL, err);
}

#include "table/commit/hold.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "table/commit/transaction_parts.h"

#define LONGEST_US (10 * US_PER_MINUTE)
#define LOCAL_POLL_US (10 * US_PER_MS)
#define REMOTE_POLL_US (200 * US_PER_MS)

struct hold {
    int64_t holder; /* The id that its snapshot will have. */
    int64_t from_us;
    int64_t duration_us;
};

/* One that cannot be read has no duration. */
static struct hold hold_parse(const char *text)
{
    struct hold hold = {0};
    int64_t *const numbers[] = {&hold.holder, &hold.from_us, &hold.duration_us};

    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const size_t length = strcspn(text, ":");

        if (!int64_parse(slice_of(text, length), numbers[i]) || *numbers[i] < 0)
            return (struct hold){0};
        text += length + (text[length] == ':');
    }
    hold.duration_us = MIN(hold.duration_us, LONGEST_US);
    return hold;
}

varve_status hold_set(struct transaction *holder, int64_t duration_us, varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    TRY(transaction_begin(holder->table, OPERATION_APPEND, &transaction, err));

    /* It makes no snapshot, so it can borrow the id by which a hold knows its holder. */
    transaction->snapshot_id = holder->snapshot_id;
    if (duration_us) {
        const char *text =
            arena_format(&transaction->arena, "%" PRId64 ":%" PRId64 ":%" PRId64,
                         holder->snapshot_id, runtime_now_us(holder->table->runtime), duration_us);

        TRY_DONE(text ? VARVE_OK : error_no_memory(err));
        TRY_DONE(transaction_set_property(transaction, PROPERTY_HOLD, text, err));
        transaction->sets_hold = true;
    }
    TRY_DONE(transaction_commit(transaction, NULL, err));
done:
    transaction_free(transaction);
    return rc;
}

varve_status hold_meet(struct transaction *transaction, const struct table_state *base,
                       bool *must_wait, varve_error *err)
{
    const char *text = properties_get(&base->metadata->properties, PROPERTY_HOLD);

    *must_wait = false;
    if (!text || transaction->table->draft)
        return VARVE_OK;

    const struct hold hold = hold_parse(text);
    if (hold.from_us != transaction->hold_from_us)
        transaction->held_us = 0;
    transaction->hold_from_us = hold.from_us;
    *must_wait = hold.holder != transaction->snapshot_id &&
                 transaction->held_us < hold.duration_us &&
                 runtime_now_us(base->runtime) - hold.duration_us < hold.from_us;
    if (*must_wait || transaction->sets_hold)
        return VARVE_OK;
    return transaction_set_property(transaction, PROPERTY_HOLD, NULL, err);
}

void hold_wait(struct transaction *transaction, bool is_remote)
{
    struct table *table = transaction->table;

    /* The longer it has lasted, the less often it is worth asking. */
    const int64_t pause_us =
        MAX(is_remote ? REMOTE_POLL_US : LOCAL_POLL_US, transaction->held_us / 4);

    pthread_mutex_unlock(&table->commit_lock);
    runtime_sleep_us(table->runtime, pause_us);
    pthread_mutex_lock(&table->commit_lock);
    transaction->held_us += pause_us;
}

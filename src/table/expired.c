#include "table/expired.h"

#include <inttypes.h>

#include "base/number_text.h"

#define PROPERTY_EXPIRED_EARLIER "varve.expired-earlier"

/* The snapshots from the end of the era before, until this sequence number. */
struct era {
    int64_t end;
    int64_t before_us;
};

static bool take_number(const char **at, int64_t *out)
{
    const struct slice digits = slice_of(*at, strcspn(*at, ":,"));

    *at += digits.length + ((*at)[digits.length] != '\0');
    return int64_parse(digits, out);
}

static bool take_era(const char **at, struct era *out)
{
    return *at && take_number(at, &out->end) && take_number(at, &out->before_us);
}

static int64_t current_us(const struct metadata *metadata)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_EXPIRED_BEFORE);
    int64_t time_us;

    return text && int64_parse(slice_of_text(text), &time_us) ? time_us : INT64_MIN;
}

/* An era goes with its last snapshot, which bounds the list. */
static void put_era(const struct metadata *metadata, int64_t start, struct era era, struct buf *out)
{
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const int64_t number = metadata->snapshots[i]->sequence_number;

        if (number >= start && number < era.end) {
            buf_put_format(out, "%s%" PRId64 ":%" PRId64, out->length ? "," : "", era.end,
                           era.before_us);
            return;
        }
    }
}

varve_status expired_set(struct transaction *transaction, const struct metadata *base,
                         int64_t before_us, varve_error *err)
{
    const char *at = properties_get(&base->properties, PROPERTY_EXPIRED_EARLIER);
    char number[NUMBER_TEXT_SIZE];
    struct buf eras = {0};
    int64_t start = 0;
    varve_status rc;

    for (struct era era; take_era(&at, &era); start = era.end)
        put_era(base, start, era, &eras);
    put_era(base, start, (struct era){base->last_sequence_number + 1, current_us(base)}, &eras);

    const char *text = buf_text(&eras);
    TRY_DONE(buf_check(&eras, err));
    TRY_DONE(transaction_set_property(transaction, PROPERTY_EXPIRED_EARLIER, text, err));
    int64_format(before_us, number);
    rc = transaction_set_property(transaction, PROPERTY_EXPIRED_BEFORE, number, err);
done:
    buf_reset(&eras);
    return rc;
}

varve_status expired_roll_back(struct transaction *transaction, const struct metadata *base,
                               const struct snapshot *target, varve_error *err)
{
    const char *at = properties_get(&base->properties, PROPERTY_EXPIRED_EARLIER);

    for (struct era era; take_era(&at, &era);) {
        if (target->sequence_number < era.end)
            return expired_set(transaction, base, era.before_us, err);
    }
    return VARVE_OK;
}

#include "migrate/backup_stamp.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "migrate/rehome.h"
#include "table/clock.h"
#include "table/era.h"

/* More than there are likely to be runs at once, of which any may be the one that commits. */
#define RECEIPT_DIGESTS 8

static bool take_number(const char **at, uint64_t *out)
{
    if (!*at)
        return false;

    const struct slice digits = slice_of(*at, strcspn(*at, ":"));
    *at += digits.length + ((*at)[digits.length] != '\0');
    return uint64_parse(digits, out);
}

struct backup_stamp backup_stamp_parse(const char *text)
{
    struct backup_stamp stamp;

    return take_number(&text, &stamp.digest) && take_number(&text, &stamp.receipt)
               ? stamp
               : (struct backup_stamp){0};
}

void backup_stamp_format(struct backup_stamp stamp, char out[BACKUP_STAMP_SIZE])
{
    snprintf(out, BACKUP_STAMP_SIZE, "%" PRIu64 ":%" PRIu64, stamp.digest, stamp.receipt);
}

static const char *find_receipt(const struct metadata *metadata, uint64_t number,
                                char name[BACKUP_STAMP_SIZE])
{
    snprintf(name, BACKUP_STAMP_SIZE, PROPERTY_RECEIPT_PREFIX "%" PRIu64, number);
    return properties_get(&metadata->properties, name);
}

varve_status backup_receipt_add(void *receipt, struct transaction *transaction,
                                const struct table_state *base, varve_error *err)
{
    const struct backup_receipt *self = receipt;
    struct arena *arena = transaction_arena(transaction);
    char *name;
    uint64_t digest;

    TRY(ARENA_NEW(arena, name, BACKUP_STAMP_SIZE, err));

    const char *earlier = find_receipt(base->metadata, self->number, name);
    const char *text = arena_format(arena, "%" PRIu64 ":%" PRIu64, self->given, self->follows);
    for (size_t count = 2; text && count < RECEIPT_DIGESTS && take_number(&earlier, &digest);) {
        if (digest != self->given && digest != self->follows) {
            text = arena_format(arena, "%s:%" PRIu64, text, digest);
            count++;
        }
    }
    return text ? transaction_set_property(transaction, name, text, err) : error_no_memory(err);
}

static uint64_t hash_fact(const char *name, uint64_t value)
{
    return XXH3_64bits_withSeed(name, strlen(name), value);
}

uint64_t backup_digest_table(const struct metadata *metadata)
{
    uint64_t sum = hash_fact(metadata->uuid, (uint64_t)metadata->last_sequence_number) +
                   hash_fact("format", (uint64_t)MAX(metadata->format_version, 2)) +
                   hash_fact("schema", (uint64_t)metadata->schema->id) +
                   hash_fact("spec", (uint64_t)metadata->spec->id) +
                   hash_fact("order", (uint64_t)metadata->sort_order->id);

    for (size_t i = 0; i < metadata->snapshot_count; i++)
        sum += hash_fact("snapshot", (uint64_t)metadata->snapshots[i]->id);
    for (size_t i = 0; i < metadata->ref_count; i++)
        sum += hash_fact(metadata->refs[i].name, ~(uint64_t)metadata->refs[i].snapshot_id);
    for (size_t i = 0; i < metadata->properties.count; i++) {
        const varve_property *property = &metadata->properties.items[i];

        if (strcmp(property->name, PROPERTY_ERA) == 0 ||
            (property_is_consumer(property->name) &&
             strcmp(property->value, CONSUMER_WITHOUT_PLACE) == 0))
            continue;

        /* The backup's own sweep for orphans may note a leap. */
        if (!property_is_of_folder(property->name) && strcmp(property->name, PROPERTY_LEAPS) != 0 &&
            !slice_starts_with(slice_of_text(property->name),
                               slice_of_text(PROPERTY_RECEIPT_PREFIX)))
            sum += hash_fact(property->name, hash_bytes(slice_of_text(property->value)));
    }
    return sum;
}

varve_status backup_digest_view(const json_t *root, uint64_t *out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    const char *name;
    json_t *value;

    json_put_value(&json, json_object_get(root, "current-version-id"));
    json_put_value(&json, json_object_get(root, "versions"));
    json_put_value(&json, json_object_get(root, "schemas"));
    json_object_foreach(json_object_get(root, "properties"), name, value)
    {
        if (strcmp(name, PROPERTY_BACKUP) != 0) {
            json_put_key(&json, name);
            json_put_value(&json, value);
        }
    }
    *out = hash_bytes(buf_slice(&text));

    const varve_status rc = buf_check(&text, err);
    buf_reset(&text);
    return rc;
}

/* Whether the target has snapshots from before the source's history went another way. */
static bool has_other_history(const struct metadata *source, const struct metadata *target)
{
    const struct backup_stamp stamp = backup_stamp_of(target);
    char name[BACKUP_STAMP_SIZE];
    const char *receipt = find_receipt(source, stamp.receipt, name);

    for (uint64_t digest; take_number(&receipt, &digest);) {
        if (digest == stamp.digest)
            return false;
    }
    if (stamp.receipt || target->last_sequence_number > source->last_sequence_number)
        return true;

    const struct snapshot *newest = target->snapshot;
    for (size_t i = 0; newest && newest->sequence_number && i < source->snapshot_count; i++) {
        if (source->snapshots[i]->sequence_number == newest->sequence_number)
            return source->snapshots[i]->id != newest->id;
    }
    return false;
}

const char *backup_find_loss(const struct metadata *source, const struct metadata *target)
{
    const uint64_t digest = backup_digest_table(target);

    /* The second is an original, as it was when the source was made from it. */
    if (digest == backup_digest_table(source) || digest == backup_stamp_of(source).digest)
        return NULL;
    if (strcasecmp(source->uuid, target->uuid) != 0)
        return "is another table of the same name";
    if (digest != backup_stamp_of(target).digest)
        return "has commits of its own";
    return has_other_history(source, target) ? "has commits that the source lacks" : NULL;
}

/* The stamp and the stored form of the last-value index. */
#include "base/hash.h"
#include "scan/latest/last_values.h"
#include "table/chain.h"

#define MAGIC "VarveLV1"
#define CHECKED_FROM offsetof(struct last_stamp, table_uuid)

_Static_assert(sizeof(struct last_stamp) == 112, "the stamp is part of the format");

static uint64_t hash_onto(uint64_t hash, const void *data, size_t length)
{
    return XXH3_64bits_withSeed(data, length, hash);
}

static uint64_t hash_type(uint64_t hash, const struct type *type)
{
    const int32_t shape[] = {(int32_t)type->kind, type->precision, type->scale, type->length,
                             (int32_t)type->field_count};

    hash = hash_onto(hash, shape, sizeof shape);
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        const int32_t identity[] = {field->id, field->required};

        hash = hash_onto(hash, identity, sizeof identity);
        hash = hash_onto(hash, field->name, strlen(field->name));
        hash = hash_type(hash, &field->type);
    }
    return hash;
}

/* All that decides, besides the files, what the last rows are. */
static uint64_t hash_layout(const struct view *view)
{
    const char *mapping = properties_get(&view->metadata->properties, NAME_MAPPING_PROPERTY);
    const int32_t rules[] = {(int32_t)view->contract.dedup_rule, (int32_t)view->key_count,
                             view->ingest ? view->ingest->id : FIELD_ID_NONE};
    uint64_t hash = hash_type(hash_onto(0, rules, sizeof rules), view->schema);

    for (size_t i = 0; i < view->sort_count; i++)
        hash = hash_onto(hash, &view->sort_columns[i]->id, sizeof(int32_t));
    return mapping ? hash_onto(hash, mapping, strlen(mapping)) : hash;
}

struct last_stamp last_stamp_of(const struct view *view)
{
    const char *uuid = view->metadata->uuid;
    struct last_stamp stamp = {
        .layout = hash_layout(view),
        .chain = chain_of(view->metadata, view->snapshot).first_snapshot_id,
        .snapshot_id = view->snapshot->id,
        .sequence_number = view->snapshot->sequence_number,
    };

    memcpy(stamp.magic, MAGIC, sizeof stamp.magic);
    memcpy(stamp.table_uuid, uuid, MIN(strlen(uuid), sizeof stamp.table_uuid));
    return stamp;
}

/* A table that was restored from a backup gives out sequence numbers a second time. */
static bool is_contradicted(const struct last_stamp *stamp, const struct metadata *metadata)
{
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (metadata->snapshots[i]->sequence_number == stamp->sequence_number)
            return metadata->snapshots[i]->id != stamp->snapshot_id;
    }
    return false;
}

bool last_stamp_holds(const struct last_stamp *stamp, const struct view *view)
{
    if (memcmp(stamp->magic, MAGIC, sizeof stamp->magic) != 0 ||
        strncmp(stamp->table_uuid, view->metadata->uuid, sizeof stamp->table_uuid) != 0 ||
        stamp->layout != hash_layout(view))
        return false;
    if (stamp->sequence_number >= view->snapshot->sequence_number)
        return stamp->snapshot_id == view->snapshot->id;

    const struct chain chain = chain_of(view->metadata, view->snapshot);
    const bool may_have_lost_rows =
        chain.cut_sequence_number > stamp->sequence_number && stamp->oldest_us < chain.cutoff_us;
    return stamp->chain == chain.first_snapshot_id && !may_have_lost_rows &&
           !is_contradicted(stamp, view->metadata);
}

uint64_t last_stamp_lag_rows(const struct last_stamp *stamp, const struct view *view)
{
    uint64_t rows = 0;

    for (size_t i = 0; stamp->snapshot_id != view->snapshot->id && i < view->file_count; i++) {
        if (view->files[i]->sequence_number > stamp->sequence_number)
            rows += (uint64_t)view->files[i]->file.record_count;
    }
    return rows;
}

static uint64_t checksum_of(struct slice stored)
{
    return hash_bytes(slice_of(stored.data + CHECKED_FROM, stored.length - CHECKED_FROM));
}

varve_status last_stamp_parse(struct slice stored, struct last_stamp *out, varve_error *err)
{
    if (stored.length < sizeof *out || !slice_starts_with(stored, slice_of_text(MAGIC)))
        return error_set(err, VARVE_CORRUPT, "the last values are damaged: they have no stamp");
    memcpy(out, stored.data, sizeof *out);
    if (out->checksum != checksum_of(stored))
        return error_set(err, VARVE_CORRUPT, "the last values are damaged: the checksum is wrong");
    return VARVE_OK;
}

char *last_values_location(const struct view *view)
{
    return mem_format("%s/metadata/" LAST_VALUES_NAME, view->metadata->location);
}

varve_status last_stamp_fetch(const struct view *view, struct last_stamp *out, varve_error *err)
{
    char *location = last_values_location(view);
    struct buf bytes = {0};
    struct store_read read = {location, &bytes, .if_present = true, .length = sizeof *out};
    const varve_status rc =
        location ? store_read_together(view->store, &read, 1, err) : error_no_memory(err);

    *out = (struct last_stamp){0};
    if (rc == VARVE_OK && bytes.length == sizeof *out)
        memcpy(out, bytes.data, sizeof *out);
    buf_reset(&bytes);
    mem_free(location);
    return rc;
}

varve_status last_values_encode(const struct view *view, const struct last_values *values,
                                struct buf *out, varve_error *err)
{
    struct last_stamp stamp = last_stamp_of(view);
    struct last_rows *rows = NULL;
    struct buf parquet = {0};
    varve_status rc = VARVE_OK;

    if (values) {
        TRY_DONE(last_values_rows(view, values, &rows, err));
        TRY_DONE(last_rows_encode(view, rows, &parquet, err));
    }
    stamp.oldest_us = rows ? rows->oldest_us : INT64_MIN;
    stamp.series = rows ? last_rows_count(rows) : LAST_VALUES_TOO_MANY;
    stamp.parquet_bytes = parquet.length;
    buf_clear(out);
    TRY_DONE(buf_append(out, &stamp, sizeof stamp, err));
    TRY_DONE(buf_append(out, parquet.data, parquet.length, err));
    store_u64(out->data + offsetof(struct last_stamp, checksum), checksum_of(buf_slice(out)));
done:
    buf_reset(&parquet);
    last_rows_release(rows);
    return rc;
}

varve_status last_values_decode(const struct view *view, struct slice stored,
                                struct last_values **out, varve_error *err)
{
    struct last_stamp stamp;
    struct last_rows *rows;

    *out = NULL;
    TRY(last_stamp_parse(stored, &stamp, err));
    if (stamp.series == LAST_VALUES_TOO_MANY || !last_stamp_holds(&stamp, view))
        return VARVE_OK;
    TRY(last_rows_decode(view, LAST_VALUES_NAME,
                         slice_of(stored.data + sizeof stamp, stored.length - sizeof stamp), &rows,
                         err));
    return last_values_new(stamp, rows, NULL, out, err);
}

#include "ingest/delivery.h"

#include "base/intern.h"
#include "base/mem.h"
#include "parquet/write/writer.h"
#include "table/commit/batch_ids.h"

struct attempt {
    struct batch_source source;
    struct delivery *delivery;
    const struct table_state *state;
    struct doubt outcome; /* Of the last version that was about to be published. */
    bool is_writing;
    bool has_landed;

    struct parcel *parcel;
    size_t parcels_left;
    struct cursor batches;
    struct vector batch;
    struct arena arena;
};

static varve_status next_batch(struct batch_source *source, struct vector **batch, varve_error *err)
{
    struct attempt *self = (struct attempt *)source;
    struct vector stored;

    *batch = NULL;
    vector_reset(&self->batch);
    arena_reset(&self->arena);
    while (cursor_done(&self->batches)) {
        if (!self->parcels_left)
            return VARVE_OK;
        self->parcels_left--;
        self->parcel = self->parcel ? self->parcel->next : self->delivery->first;
        if (!self->parcel->is_duplicate)
            self->batches = parcel_batches(self->parcel);
    }

    varve_status rc = parcel_read_batch(self->parcel, &self->batches, &stored, err);
    if (rc == VARVE_OK)
        rc = shape_follow(&self->arena, self->parcel->shape, self->state, &stored, &self->batch,
                          err);
    vector_reset(&stored);
    *batch = &self->batch;
    return rc;
}

varve_status delivery_make_durable(const struct table_state *state, varve_error *err)
{
    const char *file = state->metadata->file;
    const varve_status rc = file ? store_sync(state->store, &file, 1, err) : VARVE_OK;

    /* A version that has been pruned has a successor that was synced. */
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

/* Only one snapshot ever has the sequence number that the commit in doubt was to get. Until one
 * has, this attempt competes for the same version, and has the same snapshot id. */
static varve_status settle_doubt(struct attempt *self, const struct table_state *state,
                                 varve_error *err)
{
    const struct metadata *metadata = state->metadata;
    struct doubt *doubt = self->delivery->doubt;

    if (!doubt || !doubt->snapshot_id || metadata->last_sequence_number < doubt->sequence_number)
        return VARVE_OK;
    if (metadata_find_snapshot(metadata, doubt->snapshot_id)) {
        TRY(delivery_make_durable(state, err));
        self->has_landed = true;
        return VARVE_EXISTS;
    }
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (metadata->snapshots[i]->sequence_number == doubt->sequence_number) {
            *doubt = (struct doubt){0};
            return VARVE_OK;
        }
    }
    self->delivery->is_refused = true;
    return error_set(err, VARVE_COMMIT_UNKNOWN,
                     "the rows may be in the table: the snapshot that would tell has expired");
}

static varve_status check_base(void *context, struct transaction *transaction,
                               const struct table_state *base, varve_error *err)
{
    struct attempt *self = context;
    const struct parcel *parcel = self->delivery->first;

    self->is_writing = false;
    TRY(settle_doubt(self, base, err));
    self->outcome = (struct doubt){transaction_snapshot_id(transaction),
                                   base->metadata->last_sequence_number + 1};
    if (base->metadata->last_sequence_number == self->state->metadata->last_sequence_number)
        return VARVE_OK;
    for (size_t i = 0; i < self->delivery->count; i++, parcel = parcel->next) {
        bool is_known = false;

        if (parcel_batch_id(parcel) && !parcel->is_duplicate)
            TRY(batch_id_is_known(base, parcel_batch_id(parcel), &is_known, err));
        if (is_known)
            return error_set(err, VARVE_CONFLICT, "another writer has committed a batch meanwhile");
    }
    return VARVE_OK;
}

static varve_status mark_duplicates(struct attempt *self, struct transaction *transaction,
                                    varve_error *err)
{
    struct parcel *parcel = self->delivery->first;
    struct intern seen = {0};
    bool table_has_some = false;
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < self->delivery->count; i++, parcel = parcel->next) {
        const char *id = parcel_batch_id(parcel);
        uint32_t number;

        parcel->is_duplicate = id && intern_find(&seen, slice_of_text(id), NULL);
        if (!id || parcel->is_duplicate)
            continue;
        rc = batch_id_is_known(self->state, id, &parcel->is_duplicate, err);
        self->delivery->is_refused = rc == VARVE_EXISTS;
        TRY_DONE(rc);
        TRY_DONE(intern_add(&seen, slice_of_text(id), &number, err));
        table_has_some |= parcel->is_duplicate;
        if (!parcel->is_duplicate)
            TRY_DONE(batch_ids_add(transaction, id, err));
    }
    if (table_has_some)
        rc = delivery_make_durable(self->state, err);
done:
    intern_reset(&seen);
    return rc;
}

static varve_status prepare(void *context, struct transaction *transaction, varve_error *err)
{
    struct attempt *self = context;
    const struct doubt *doubt = self->delivery->doubt;

    /* An append that starts over would keep the rows, though they may be duplicates by now. */
    self->is_writing = false;
    if (self->state)
        return error_set(err, VARVE_CONFLICT, "the table has been rewritten meanwhile");
    self->state = transaction_state(transaction);
    self->source.schema = self->state->schema;
    TRY(settle_doubt(self, self->state, err));
    if (doubt && doubt->snapshot_id)
        transaction_set_snapshot_id(transaction, doubt->snapshot_id);
    TRY(mark_duplicates(self, transaction, err));
    TRY(transaction_add_hook(transaction, check_base, self, err));
    self->is_writing = true;
    return VARVE_OK;
}

varve_status deliver(struct table *table, struct delivery *delivery, varve_error *err)
{
    struct attempt self = {
        .source.next = next_batch, .delivery = delivery, .parcels_left = delivery->count};
    const struct append_options options = {.commit = delivery->bookmark,
                                           .keep_ingest_time = delivery->keep_ingest_time,
                                           .prepare = prepare,
                                           .context = &self};

    delivery->is_refused = false;

    varve_status rc = write_append(table, &self.source, &options, &delivery->result, err);
    vector_reset(&self.batch);
    arena_reset(&self.arena);
    if (self.has_landed) {
        const struct parcel *parcel = delivery->first;

        for (size_t i = 0; i < delivery->count; i++, parcel = parcel->next)
            delivery->result.rows += parcel->is_duplicate ? 0 : parcel_rows(parcel);
        rc = VARVE_OK;
    }
    delivery->is_refused |= self.is_writing && (rc == VARVE_INVALID || rc == VARVE_LIMIT);
    if (!delivery->doubt)
        return rc;
    if (rc == VARVE_OK || (delivery->is_refused && rc != VARVE_COMMIT_UNKNOWN))
        *delivery->doubt = (struct doubt){0};
    else if (rc == VARVE_COMMIT_UNKNOWN && !delivery->is_refused)
        *delivery->doubt = self.outcome;
    return rc;
}

varve_status parcels_save(struct store *store, const struct parcel *first, size_t count,
                          bool keeps_ingest_time, const char *path, varve_error *err)
{
    const struct parquet_write_options options = {0};
    const struct shape *shape = first->shape;
    struct parquet_writer *file = NULL;
    struct vector stored = {0};
    struct vector batch = {0};
    struct arena arena = {0};
    const char **names;
    varve_status rc;

    TRY_DONE(ARENA_NEW(&arena, names, shape->schema.field_count, err));
    for (size_t i = 0; i < shape->schema.field_count; i++)
        names[i] =
            keeps_ingest_time || (int)i != shape->ingest ? shape->schema.fields[i].name : NULL;
    TRY_DONE(vector_init(&stored, &shape->schema, VECTOR_FLAT, err));
    TRY_DONE(batch_select(&arena, &stored, names, &batch, err));
    TRY_DONE(parquet_writer_open(store, path, batch.type, &options, &file, err));
    for (const struct parcel *parcel = first; count--; parcel = parcel->next) {
        for (struct cursor batches = parcel_batches(parcel); !cursor_done(&batches);) {
            vector_reset(&batch);
            vector_reset(&stored);
            TRY_DONE(parcel_read_batch(parcel, &batches, &stored, err));
            TRY_DONE(batch_select(&arena, &stored, names, &batch, err));
            TRY_DONE(parquet_writer_write(file, &batch, NULL, 0, err));
        }
    }
    TRY_DONE(parquet_writer_finish(file, NULL, err));
    rc = store_sync(store, &path, 1, err);
done:
    parquet_writer_free(file);
    vector_reset(&batch);
    vector_reset(&stored);
    arena_reset(&arena);
    return rc;
}

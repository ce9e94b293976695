/* How rows get into a writer's queue. */
#include "base/limits.h"
#include "base/mem.h"
#include "column/cast.h"
#include "ingest/writer.h"
#include "table/commit/batch_ids.h"

/* Small enough to stay in the processor's cache. */
#define BLOCK_BYTES (512 * KIB)

static void enqueue(struct writer *writer, struct parcel *parcel)
{
    *writer->queue_end = parcel;
    writer->queue_end = &parcel->next;
    writer->queue_bytes += parcel_bytes(parcel);
    writer->queue_rows += parcel_rows(parcel);
    writer->counts.buffer_bytes += parcel_bytes(parcel);
    writer->is_awaited |= parcel->on_durable != NULL;
    writer->callers += parcel->on_durable != NULL;
}

varve_status writer_queue_block(struct writer *writer, varve_error *err)
{
    struct parcel *parcel;

    if (!writer->block.batch.length)
        return VARVE_OK;
    TRY(block_take(&writer->block, writer->options.keep_ingest_time, &parcel, err));
    enqueue(writer, parcel);
    return VARVE_OK;
}

static void start_clock(struct writer *writer)
{
    struct schedule *schedule = writer->journal ? &writer->syncs : &writer->commits;

    if (!schedule->since_us)
        schedule->since_us = monotonic_us();
    writer_plan(writer);
}

/* Called with the lock held, which it lets go of meanwhile. */
static varve_status find_room(struct writer *writer, size_t bytes, bool may_wait, varve_error *err)
{
    while (writer->counts.buffer_bytes &&
           writer->counts.buffer_bytes + bytes > writer->options.buffer_bytes) {
        if (!may_wait) {
            writer->is_awaited |= writer->queue != NULL;
            writer_plan(writer);
            return error_set(err, VARVE_CONFLICT, "the buffer of %s is full", writer->name);
        }
        pthread_mutex_unlock(&writer->lock);
        const varve_status rc = writer_drain(writer, err);
        pthread_mutex_lock(&writer->lock);
        if (rc != VARVE_OK) {
            error_prefix(err, "the buffer of %s is full", writer->name);
            return rc == VARVE_COMMIT_UNKNOWN || rc == VARVE_CONFLICT ? error_recode(err, VARVE_IO)
                                                                      : rc;
        }
    }
    return VARVE_OK;
}

/* Looks for a shape other than `tried`, for rows that do not fit that. With a journal nobody should
 * wait for a store that is known to be failing. */
static struct shape *find_newer_shape(struct writer *writer, const struct shape *tried)
{
    pthread_mutex_lock(&writer->lock);
    const bool should_ask =
        writer->shape == tried && !(writer->journal && writer->commits.failures);
    pthread_mutex_unlock(&writer->lock);
    if (should_ask)
        status_ignore(writer_follow_table(writer, TABLE_AGE_FRESH, NULL));

    struct shape *shape = writer_shape(writer);
    if (shape != tried)
        return shape;
    shape_release(shape);
    return NULL;
}

/* Single rows. */

static bool reshape_draft(struct writer *writer)
{
    struct shape *shape = find_newer_shape(writer, writer->draft.shape);
    const bool is_done =
        shape && draft_reshape(&writer->draft, shape, !writer->options.keys_may_be_missing,
                               &writer->draft_failure) == VARVE_OK;

    shape_release(shape);
    if (is_done)
        writer->draft_failure.code = VARVE_OK;
    return is_done;
}

void writer_set(struct writer *writer, const char *column, enum type_kind kind,
                const struct value *value)
{
    varve_error *failure = &writer->draft_failure;

    if (failure->code == VARVE_OK &&
        draft_set(&writer->draft, column, kind, value, failure) == VARVE_INVALID &&
        reshape_draft(writer))
        status_ignore(draft_set(&writer->draft, column, kind, value, failure));
}

void writer_drop_row(struct writer *writer)
{
    draft_clear(&writer->draft);
    writer->draft_failure.code = VARVE_OK;
}

static varve_status add_row(struct writer *writer, varve_error *err)
{
    struct block *block = &writer->block;
    const size_t block_bytes = MIN(BLOCK_BYTES, writer->options.buffer_bytes / 4);

    if (block->bytes >= block_bytes || block->shape != writer->draft.shape)
        TRY(writer_queue_block(writer, err));
    if (block->batch.length)
        return block_add(block, &writer->draft, err);
    TRY(find_room(writer, block_bytes, true, err));
    TRY(block_add(block, &writer->draft, err));
    start_clock(writer);
    return VARVE_OK;
}

varve_status writer_end_row(struct writer *writer, varve_error *err)
{
    varve_error *failure = &writer->draft_failure;
    varve_status rc;

    if (failure->code == VARVE_OK && draft_check(&writer->draft, failure) != VARVE_OK &&
        reshape_draft(writer))
        status_ignore(draft_check(&writer->draft, failure));
    if (failure->code == VARVE_OK) {
        pthread_mutex_lock(&writer->lock);
        rc = add_row(writer, err);
        pthread_mutex_unlock(&writer->lock);
    } else {
        rc = error_copy(err, failure);
    }
    writer_drop_row(writer);
    return rc;
}

/* Batches. */

static varve_status check_columns(const struct writer *writer, const struct shape *shape,
                                  const struct type *input, varve_error *err)
{
    TRY(conform_check(input, &shape->schema, NULL, err));
    for (size_t i = 0; !writer->options.keys_may_be_missing && i < shape->schema.field_count; i++) {
        if (shape->is_key[i] && type_find_name(input, shape->schema.fields[i].name) < 0)
            return shape_refuse_missing(shape, i, err);
    }
    return VARVE_OK;
}

/* Ingest times that came with the rows would order them against the other parcels of the commit. */
static varve_status add_batch(const struct writer *writer, struct parcel *parcel,
                              const struct vector *batch, varve_error *err)
{
    const struct shape *shape = parcel->shape;
    const bool drops = shape->ingest != COLUMN_NONE && !writer->options.keep_ingest_time;
    const char **names;

    TRY(MEM_NEW(names, batch->child_count, err));
    for (size_t i = 0; i < batch->child_count; i++) {
        const char *name = batch->type->fields[i].name;

        if (!drops || strcmp(name, shape->schema.fields[shape->ingest].name) != 0)
            names[i] = name;
    }

    const varve_status rc = parcel_add(parcel, batch, names, err);
    mem_free(names);
    return rc;
}

static varve_status start_parcel(const struct writer *writer, struct shape *shape,
                                 const struct type *input, const struct vector *batch,
                                 const char *batch_id, struct parcel **out, varve_error *err)
{
    parcels_free(*out);
    *out = NULL;
    TRY(check_columns(writer, shape, input, err));
    TRY(parcel_new(shape, batch_id, out, err));
    return batch ? add_batch(writer, *out, batch, err) : VARVE_OK;
}

static varve_status make_parcel(struct writer *writer, struct batch_source *source,
                                const char *batch_id, struct parcel **out, varve_error *err)
{
    struct shape *shape = writer_shape(writer);
    struct shape *newer = NULL;
    struct vector *batch;
    varve_status rc;

    TRY_DONE(source->next(source, &batch, err));
    rc = start_parcel(writer, shape, source->schema, batch, batch_id, out, err);
    newer = rc == VARVE_INVALID ? find_newer_shape(writer, shape) : NULL;
    if (newer)
        rc = start_parcel(writer, newer, source->schema, batch, batch_id, out, err);
    while (rc == VARVE_OK && batch) {
        rc = source->next(source, &batch, err);
        if (rc == VARVE_OK && batch)
            rc = add_batch(writer, *out, batch, err);
    }
done:
    shape_release(shape);
    shape_release(newer);
    return rc;
}

/* Takes in what this process has learned of the table. With a journal it also tells a duplicate,
 * which is acknowledged before the commit that leaves it out. */
static varve_status consult_table(struct writer *writer, const char *batch_id, bool *is_duplicate,
                                  varve_error *err)
{
    struct table_state *state = NULL;
    struct table *table = NULL;

    if (!writer->journal)
        return writer_follow_table(writer, TABLE_AGE_ANY, err);
    pthread_mutex_lock(&writer->lock);
    if (writer->table && !writer->commits.failures)
        table = table_retain(writer->table);
    pthread_mutex_unlock(&writer->lock);
    if (table)
        status_ignore(writer_follow_table(writer, TABLE_AGE_ANY, NULL));

    const bool is_in_doubt = table && batch_id &&
                             table_current(table, TABLE_AGE_ANY, &state, NULL) == VARVE_OK &&
                             batch_id_is_known(state, batch_id, is_duplicate, err) == VARVE_EXISTS;
    table_state_release(state);
    table_release(table);
    return is_in_doubt ? VARVE_EXISTS : VARVE_OK;
}

static varve_status admit(struct writer *writer, struct parcel *parcel, bool may_wait,
                          varve_error *err)
{
    TRY(find_room(writer, parcel_bytes(parcel), may_wait, err));
    TRY(writer_queue_block(writer, err));
    enqueue(writer, parcel);
    start_clock(writer);
    return VARVE_OK;
}

static varve_status take_batch(struct writer *writer, struct batch_source *source,
                               const varve_batch_options *options, varve_error *err)
{
    struct parcel *parcel = NULL;
    bool is_duplicate = false;

    if (options->batch_id)
        TRY(batch_id_check(options->batch_id, err));
    TRY(consult_table(writer, options->batch_id, &is_duplicate, err));
    TRY(writer_check_writable(writer, err));

    varve_status rc = make_parcel(writer, source, options->batch_id, &parcel, err);
    if (rc == VARVE_OK) {
        parcel->is_duplicate = is_duplicate;
        parcel->on_durable = options->on_durable;
        parcel->context = options->context;
        pthread_mutex_lock(&writer->lock);
        rc = admit(writer, parcel, !options->no_wait, err);
        pthread_mutex_unlock(&writer->lock);
    }
    if (rc != VARVE_OK)
        parcels_free(parcel);
    return rc;
}

varve_status writer_append(struct writer *writer, struct batch_source *source,
                           const varve_batch_options *options, varve_error *err)
{
    pthread_rwlock_rdlock(&writer->intake);

    const varve_status rc = take_batch(writer, source, options, err);
    pthread_rwlock_unlock(&writer->intake);
    return rc;
}

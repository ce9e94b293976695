/* The life of a writer, and what it knows of its table. */
#include "ingest/writer.h"

#include "base/limits.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "iceberg/catalog/path_mark.h"
#include "table/renamed.h"

#define DEFAULT_EVERY_US (5 * US_PER_SECOND)
#define DEFAULT_JOURNALED_EVERY_US (60 * US_PER_SECOND)
#define DEFAULT_SYNC_EVERY_US US_PER_SECOND
#define LONGEST_WAIT_US (36500 * US_PER_DAY)

#define DEFAULT_BUFFER_BYTES (64 * MIB)
#define MOST_BUFFER_BYTES (1024 * MIB) /* So that a frame's length fits in 32 bits. */

varve_status writer_crews_new(struct writer_crews **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));

    varve_status rc = crew_new(&(*out)->commits, err);
    if (rc == VARVE_OK)
        rc = crew_new(&(*out)->syncs, err);
    if (rc != VARVE_OK) {
        writer_crews_free(*out);
        *out = NULL;
    }
    return rc;
}

void writer_crews_free(struct writer_crews *crews)
{
    if (!crews)
        return;
    crew_free(crews->commits);
    crew_free(crews->syncs);
    mem_free(crews);
}

static varve_status settle_options(varve_writer_options *options, const struct runtime *runtime,
                                   varve_error *err)
{
    if (options->every_us < 0 || options->sync_every_us < 0)
        return error_set(err, VARVE_INVALID, "a writer cannot wait for a negative time");
    if (options->buffer_bytes > MOST_BUFFER_BYTES)
        return error_set(err, VARVE_LIMIT, "a writer's buffer is past the limit of 1 GiB");
    if (!options->every_us)
        options->every_us = options->journal ? DEFAULT_JOURNALED_EVERY_US : DEFAULT_EVERY_US;
    if (!options->sync_every_us)
        options->sync_every_us = DEFAULT_SYNC_EVERY_US;
    if (!options->buffer_bytes)
        options->buffer_bytes = MIN(DEFAULT_BUFFER_BYTES, runtime->memory_limit / 8);
    options->every_us = MIN(options->every_us, LONGEST_WAIT_US);
    options->sync_every_us = MIN(options->sync_every_us, options->every_us);
    return VARVE_OK;
}

static varve_status find_folder(struct writer *writer, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(writer->upkeep.warehouse);

    if (!catalog->rename)
        return catalog->locate(catalog, writer->name, &writer->folder, err);
    writer->folder = mem_strdup("");
    return writer->folder ? VARVE_OK : error_no_memory(err);
}

varve_status writer_new(const struct upkeep *upkeep, const struct writer_crews *crews,
                        const char *name, const varve_writer_options *options, struct writer **out,
                        varve_error *err)
{
    const struct runtime *runtime = store_runtime(warehouse_store(upkeep->warehouse));
    struct writer *writer;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(writer, 1, err));
    writer->upkeep = *upkeep;
    writer->upkeep.is_for_writer = true;
    writer->crews = crews;
    writer->options = *options;
    writer->commit_task = (struct task){writer_run_commits, writer};
    writer->sync_task = (struct task){writer_run_syncs, writer};
    writer->queue_end = &writer->queue;
    pthread_rwlock_init(&writer->intake, NULL);
    pthread_mutex_init(&writer->commit_turn, NULL);
    pthread_mutex_init(&writer->journal_turn, NULL);
    pthread_mutex_init(&writer->lock, NULL);
    TRY_DONE(table_name_resolve(name, &writer->name, err));
    TRY_DONE(find_folder(writer, err));
    TRY_DONE(settle_options(&writer->options, runtime, err));
    if (options->journal)
        TRY_DONE(journal_open(runtime, options->journal, writer->options.buffer_bytes / 2,
                              &writer->journal, err));
    *out = writer;
    writer = NULL;
done:
    writer_free(writer);
    return rc;
}

static bool has_same_address(const struct writer *writer, const struct shape *known)
{
    return strcmp(known->address.table, writer->name) == 0 &&
           strcmp(known->address.folder, writer->folder) == 0;
}

varve_status writer_check_warehouse(struct writer *writer, varve_error *err)
{
    const struct shape *known = writer->journal ? journal_shape(writer->journal) : NULL;
    int64_t mark = known && has_same_address(writer, known) ? known->address.mark : 0;

    return mark ? catalog_pin(warehouse_catalog(writer->upkeep.warehouse), false, &mark, err)
                : VARVE_OK;
}

/* Whether `table`, which may be NULL, is the one that the shape is of. */
static bool is_table_of(struct table *table, const struct shape *shape)
{
    struct table_state *state = NULL;
    const bool is_same = table && shape &&
                         table_current(table, TABLE_AGE_ANY, &state, NULL) == VARVE_OK &&
                         renamed_is_same(state->metadata, shape->uuid);

    table_state_release(state);
    return is_same;
}

/* Rows stay with their table when it is moved or renamed, and with its name when it is made anew.
 */
static varve_status check_journal_owner(const struct writer *writer, const struct shape *known,
                                        bool is_found, varve_error *err)
{
    if (has_same_address(writer, known) ||
        (is_found &&
         (!journal_segment_count(writer->journal) || is_table_of(writer->table, known) ||
          strcmp(known->location, writer->shape->location) == 0)))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the journal %s belongs to the table %s at %s",
                     journal_folder(writer->journal), known->address.table, known->location);
}

varve_status writer_start(struct writer *writer, const varve_error *unreachable, varve_error *err)
{
    struct journal *journal = writer->journal;
    struct shape *known = journal ? journal_shape(journal) : NULL;
    const int64_t known_mark = known && has_same_address(writer, known) ? known->address.mark : 0;

    /* A journal without rows is free to serve any table that is there. */
    writer->shape = known ? shape_retain(known) : NULL;
    writer->mark = known && journal_segment_count(journal) ? known_mark : 0;

    const varve_status rc = unreachable ? error_copy(err, unreachable)
                                        : writer_follow_table(writer, TABLE_AGE_FRESH, err);
    if (!known || (rc != VARVE_IO && rc != VARVE_NOT_FOUND && rc != VARVE_COMMIT_UNKNOWN))
        TRY(rc);
    if (!writer->mark)
        writer->mark = known_mark;
    if (known)
        TRY(check_journal_owner(writer, known, rc == VARVE_OK, err));
    TRY(writer_check_writable(writer, err));
    if (journal && (!known || !journal_segment_count(journal)))
        TRY(journal_remember(journal, writer->shape, err));
    TRY(draft_reshape(&writer->draft, writer->shape, !writer->options.keys_may_be_missing, err));
    if (journal && journal_segment_count(journal)) {
        pthread_mutex_lock(&writer->lock);
        writer->counts.journal_bytes = journal_bytes(journal);
        writer->journal_is_ripe = true;
        writer->commits.since_us = monotonic_us();
        writer_plan(writer);
        pthread_mutex_unlock(&writer->lock);
    }
    return VARVE_OK;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    shipment_reset(&writer->shipment);
    parcels_free(writer->queue);
    block_reset(&writer->block);
    draft_reset(&writer->draft);
    shape_release(writer->shape);
    table_release(writer->table);
    writer_forget_detour(writer);
    journal_close(writer->journal);
    pthread_rwlock_destroy(&writer->intake);
    pthread_mutex_destroy(&writer->commit_turn);
    pthread_mutex_destroy(&writer->journal_turn);
    pthread_mutex_destroy(&writer->lock);
    mem_free(writer->folder);
    mem_free(writer->name);
    mem_free(writer);
}

/* Another table under the name, or none, means a drop only if this is still the same warehouse. */
static varve_status open_by_name(struct writer *writer, struct table **out, varve_error *err)
{
    struct warehouse *warehouse = writer->upkeep.warehouse;
    varve_error absence;
    const varve_status rc = warehouse_open_table(warehouse, writer->name, out, err);

    if (!writer->journal || (rc != VARVE_OK && rc != VARVE_NOT_FOUND))
        return rc;
    pthread_mutex_lock(&writer->lock);
    int64_t mark = is_table_of(*out, writer->shape) ? 0 : writer->mark;
    pthread_mutex_unlock(&writer->lock);
    if (!*out && !mark)
        return rc;
    if (catalog_pin(warehouse_catalog(warehouse), true, &mark, &absence) != VARVE_OK) {
        table_release(*out);
        *out = NULL;
        return error_copy(err, &absence);
    }
    pthread_mutex_lock(&writer->lock);
    writer->mark = mark;
    pthread_mutex_unlock(&writer->lock);
    return rc;
}

varve_status writer_table(struct writer *writer, struct table **out, varve_error *err)
{
    pthread_mutex_lock(&writer->lock);
    *out = writer->table ? table_retain(writer->table) : NULL;
    pthread_mutex_unlock(&writer->lock);
    if (*out)
        return VARVE_OK;
    TRY(open_by_name(writer, out, err));
    pthread_mutex_lock(&writer->lock);
    if (!writer->table) {
        writer->table = table_retain(*out);
        writer->shape_version = INT64_MIN;
    }
    pthread_mutex_unlock(&writer->lock);
    return VARVE_OK;
}

void writer_doubt_table(struct writer *writer, struct table *table, varve_status failure)
{
    pthread_mutex_lock(&writer->lock);
    if (failure == VARVE_NOT_FOUND && writer->table == table) {
        table_release(writer->table);
        writer->table = NULL;
    }
    pthread_mutex_unlock(&writer->lock);
}

static varve_status follow_state(struct writer *writer, const struct table *table,
                                 const struct table_state *state, varve_error *err)
{
    struct shape *shape = NULL;
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&writer->lock);
    if (writer->table != table || state->version <= writer->shape_version)
        goto done;
    TRY_DONE(shape_of_table(&(struct address){writer->name, writer->folder, writer->mark}, state,
                            writer->shape, &shape, err));
    shape_release(writer->shape);
    writer->shape = shape;
    writer->shape_version = state->version;
done:
    pthread_mutex_unlock(&writer->lock);
    return rc;
}

static varve_status follow_handle(struct writer *writer, int64_t max_age_us, varve_error *err)
{
    struct table_state *state = NULL;
    struct table *table;

    TRY(writer_table(writer, &table, err));

    varve_status rc = table_current(table, max_age_us, &state, err);
    writer_doubt_table(writer, table, rc);
    if (rc == VARVE_OK)
        rc = follow_state(writer, table, state, err);
    table_state_release(state);
    table_release(table);
    return rc;
}

varve_status writer_follow_table(struct writer *writer, int64_t max_age_us, varve_error *err)
{
    const varve_status rc = follow_handle(writer, max_age_us, err);

    /* Another table may have taken the name. */
    return rc == VARVE_NOT_FOUND ? follow_handle(writer, max_age_us, err) : rc;
}

varve_status writer_check_writable(struct writer *writer, varve_error *err)
{
    struct table_state *state = NULL;
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&writer->lock);
    struct table *table = writer->table ? table_retain(writer->table) : NULL;
    pthread_mutex_unlock(&writer->lock);
    if (table && table_current(table, TABLE_AGE_ANY, &state, NULL) == VARVE_OK)
        rc = table_state_check_writable(state, err);
    table_state_release(state);
    table_release(table);

    /* Rows find their way from a table that is being renamed or dropped. */
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

struct shape *writer_shape(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct shape *shape = shape_retain(writer->shape);
    pthread_mutex_unlock(&writer->lock);
    return shape;
}

varve_writer_counts writer_counts(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    varve_writer_counts counts = writer->counts;
    counts.buffer_bytes += writer->block.bytes;
    pthread_mutex_unlock(&writer->lock);
    return counts;
}

/* Writes a sorted load. Each partition is cut into pieces, which are gathered on the pool and
 * handed to a sorted writer in order. */
#include "base/limits.h"
#include "base/mem.h"
#include "base/pool.h"
#include "write/differing.h"
#include "write/load.h"

#define PIECE_BYTES (1 * MIB)

enum {
    PIECES_PER_THREAD = 2,
    /* A smaller partition is left to one thread, while the others take partitions of their own. */
    SHARED_PARTITION_ROWS = 32768,
    SHARED_PARTITION_VALUES = 6 * SHARED_PARTITION_ROWS,
};

/* Pieces. */

struct piece {
    struct stretch stretch;
    struct vector batch;
    struct buf rows;   /* uint32_t: those that dedup kept. */
    struct buf picks;  /* uint32_t */
    struct buf groups; /* struct piece_group */
};

struct piece_group {
    uint32_t rank;
    uint32_t end; /* Among the piece's rows. */
};

static void piece_reset(struct piece *piece)
{
    vector_reset(&piece->batch);
    buf_reset(&piece->rows);
    buf_reset(&piece->picks);
    buf_reset(&piece->groups);
}

/* Across loads, the input's own ingest times are still needed to choose among its copies. */
static bool is_constant_ingest(const struct load *load, size_t position)
{
    if ((int)position != load->state->columns.ingest)
        return false;
    return !load->columns[position].length ||
           (load->input->stamps && !(load->overflowed && differing_are_lost(load->state)));
}

static varve_status piece_init(struct piece *piece, const struct load *load, varve_error *err)
{
    const struct type *schema = load->files->columns;

    TRY(vector_init(&piece->batch, schema, VECTOR_FLAT, err));
    for (size_t i = 0; i < schema->field_count; i++) {
        if (series_key_index(load->state, i) >= 0 || is_constant_ingest(load, i))
            TRY(vector_ready(&piece->batch.children[i], &schema->fields[i].type, VECTOR_RUNS, err));
    }
    return VARVE_OK;
}

static varve_status list_kept_rows(struct piece *piece, const struct load *load, varve_error *err)
{
    const uint32_t *order = (const uint32_t *)load->order.data;
    const uint32_t *starts = (const uint32_t *)load->starts.data;
    const struct stretch stretch = piece->stretch;
    uint32_t count = 0;

    buf_clear(&piece->groups);
    TRY(buf_resize(&piece->rows, (stretch.end - stretch.start) * sizeof *order, err));
    uint32_t *rows = (uint32_t *)piece->rows.data;
    for (size_t at = stretch.start, rank = load_group_at(load, at); at < stretch.end; rank++) {
        const uint32_t count_before = count;
        for (const size_t end = MIN(starts[rank + 1], stretch.end); at < end; at++) {
            const uint32_t row = order[at];
            rows[count] = row;
            count += !(row & ROW_DROPPED);
        }

        const struct piece_group group = {(uint32_t)rank, count};
        if (count > count_before)
            TRY(buf_append(&piece->groups, &group, sizeof group, err));
    }
    piece->batch.length = count;
    return VARVE_OK;
}

static varve_status gather_key(struct piece *piece, const struct grouper_column *key,
                               struct vector *to, varve_error *err)
{
    const struct piece_group *groups = (const struct piece_group *)piece->groups.data;
    const size_t group_count = piece->groups.length / sizeof *groups;
    size_t runs = 0;

    TRY(buf_resize(&piece->picks, group_count * sizeof(uint32_t), err));
    TRY(buf_resize(&to->values, group_count * sizeof(uint32_t), err));
    uint32_t *codes = (uint32_t *)piece->picks.data;
    uint32_t *ends = VECTOR_DATA(uint32_t, to);
    for (size_t i = 0; i < group_count; i++) {
        const uint32_t code = key->codes[groups[i].rank];
        if (!runs || codes[runs - 1] != code)
            codes[runs++] = code;
        ends[runs - 1] = groups[i].end;
    }
    to->values.length = runs * sizeof *ends;
    to->length = piece->batch.length;
    return vector_append_rows(&to->children[0], &key->values, codes, runs, err);
}

/* Under the merge rule, each kept row takes the latest value that one of its copies has. */
static varve_status gather_merged(struct piece *piece, const struct load *load,
                                  const struct vector *from, struct vector *to, varve_error *err)
{
    const uint32_t *order = (const uint32_t *)load->order.data;
    uint32_t latest = ROW_DROPPED;
    size_t count = 0;

    TRY(buf_resize(&piece->picks, piece->batch.length * sizeof *order, err));
    uint32_t *picks = (uint32_t *)piece->picks.data;
    for (size_t at = piece->stretch.start; at < piece->stretch.end; at++) {
        const uint32_t row = order[at] & ~ROW_DROPPED;
        if (latest == ROW_DROPPED || !vector_is_null(from, row))
            latest = row;
        if (!(order[at] & ROW_DROPPED)) {
            picks[count++] = latest;
            latest = ROW_DROPPED;
        }
    }
    return vector_append_rows(to, from, picks, count, err);
}

static varve_status gather_column(struct piece *piece, const struct load *load, size_t position,
                                  varve_error *err)
{
    const struct vector *from = &load->columns[position];
    struct vector *to = &piece->batch.children[position];
    const int series_index = series_key_index(load->state, position);

    if (series_index >= 0)
        return gather_key(
            piece, &load->grouper.columns[load->partitioner_count + (size_t)series_index], to, err);
    if (is_constant_ingest(load, position)) {
        const struct value ingest = {.integer = load->ingest_time};
        return vector_append_value(to, &ingest, piece->batch.length, err);
    }
    if (load->state->contract.dedup_rule == DEDUP_MERGE && from->null_count)
        return gather_merged(piece, load, from, to, err);
    return vector_append_rows(to, from, (const uint32_t *)piece->rows.data, piece->batch.length,
                              err);
}

/* Partitions. */

struct partition_job {
    const struct load *load;
    struct sorted_writer_options options;
    bool reports; /* Runs on the thread that entered the library. */
    struct piece *pieces;
    size_t piece_count;
};

static varve_status gather_piece(void *context, size_t index, unsigned worker, varve_error *err)
{
    const struct partition_job *job = context;
    struct piece *piece = &job->pieces[index];

    (void)worker;
    if (!piece->batch.type)
        TRY(piece_init(piece, job->load, err));
    vector_clear(&piece->batch);
    TRY(list_kept_rows(piece, job->load, err));
    for (size_t i = 0; i < piece->batch.child_count; i++)
        TRY(gather_column(piece, job->load, i, err));
    return VARVE_OK;
}

static size_t rows_per_piece(const struct partition_job *job, size_t partition_rows)
{
    const size_t threads = pool_threads(job->options.pool);
    const size_t bytes = MIN(PIECE_BYTES, job->options.memory_bytes / 8 / job->piece_count);
    const size_t row_bytes =
        (load_memory(job->load) + grouper_memory(&job->load->grouper)) / job->load->rows;

    return 1 + MIN(bytes / row_bytes, partition_rows / threads);
}

static varve_status write_pieces(struct partition_job *job, struct stretch partition,
                                 struct sorted_writer *writer, varve_error *err)
{
    const struct load *load = job->load;
    const uint32_t *order = (const uint32_t *)load->order.data;
    const size_t piece_rows = rows_per_piece(job, partition.end - partition.start);

    for (uint32_t at = partition.start; at < partition.end;) {
        size_t count = 0;
        for (; count < job->piece_count && at < partition.end; count++) {
            uint32_t end = (uint32_t)MIN(at + piece_rows, partition.end);
            /* Copies that are to be merged stay in one piece. */
            while (end < partition.end && order[end - 1] & ROW_DROPPED)
                end++;
            job->pieces[count].stretch = (struct stretch){at, end};
            at = end;
        }
        TRY(pool_for(job->options.pool, count, gather_piece, job, err));
        for (size_t i = 0; i < count; i++)
            TRY(sorted_writer_write(writer, &job->pieces[i].batch, err));
        if (job->reports)
            TRY(progress_report(load->input->progress, "writing", at, load->rows, err));
    }
    return sorted_writer_finish(writer, err);
}

/* Compaction merges small files, and also the several that a load too large for memory leaves in
 * one partition. */
static bool is_short_lived(const struct load *load, size_t partition_rows)
{
    const bool makes_small_files =
        load_memory(load) < (uint64_t)load->state->contract.target_file_bytes;

    return partition_rows < LASTING_FILE_ROWS ||
           (load->overflowed && makes_small_files && partition_rows > load->rows / 2);
}

static varve_status write_partition(const struct load *load, struct stretch partition,
                                    struct pool *pool, size_t memory_bytes, bool reports,
                                    varve_error *err)
{
    struct partition_job job = {
        .load = load,
        .options.pool = pool,
        .options.unique = load->state->contract.dedup,
        .options.short_lived = is_short_lived(load, partition.end - partition.start),
        .options.expected_rows = partition.end - partition.start,
        .options.memory_bytes = memory_bytes,
        .reports = reports,
        .piece_count = pool ? pool_threads(pool) * PIECES_PER_THREAD : 1,
    };
    struct sorted_writer *writer = NULL;
    struct value *values = NULL;
    varve_status rc;

    TRY_DONE(MEM_NEW(job.pieces, job.piece_count, err));
    TRY_DONE(MEM_NEW(values, load->partitioner_count, err));
    for (size_t i = 0; i < load->partitioner_count; i++)
        values[i] = load_key_value(load, i, load_group_at(load, partition.start));
    job.options.partition = values;
    TRY_DONE(sorted_writer_open(load->files, &job.options, &writer, err));
    TRY_DONE(write_pieces(&job, partition, writer, err));
done:
    sorted_writer_free(writer);
    mem_free(values);
    for (size_t i = 0; job.pieces && i < job.piece_count; i++)
        piece_reset(&job.pieces[i]);
    mem_free(job.pieces);
    return rc;
}

static bool same_partition(const struct load *load, size_t rank, size_t other_rank)
{
    for (size_t i = 0; i < load->partitioner_count; i++) {
        const struct value a = load_key_value(load, i, rank);
        const struct value b = load_key_value(load, i, other_rank);
        if (value_compare(&load->partitioners[i].type, &a, &b))
            return false;
    }
    return true;
}

struct stretch load_partition_at(const struct load *load, uint32_t start)
{
    const size_t first = load_group_at(load, start);
    size_t inside = first;
    size_t outside = load->grouper.group_count;

    while (outside - inside > 1) {
        const size_t middle = inside + (outside - inside) / 2;
        if (same_partition(load, first, middle))
            inside = middle;
        else
            outside = middle;
    }
    return (struct stretch){start, ((const uint32_t *)load->starts.data)[outside]};
}

struct small_partitions {
    const struct load *load;
    struct buf list; /* struct stretch */
    size_t memory_bytes;
};

static varve_status write_small(void *context, size_t index, unsigned worker, varve_error *err)
{
    const struct small_partitions *small = context;

    return write_partition(small->load, ((const struct stretch *)small->list.data)[index], NULL,
                           small->memory_bytes, worker == 0, err);
}

varve_status load_write(const struct load *load, size_t memory_bytes, varve_error *err)
{
    struct pool *pool = load->state->runtime->pool;
    const uint32_t end = ((const uint32_t *)load->starts.data)[load->grouper.group_count];
    struct small_partitions small = {load, {0}, memory_bytes / pool_threads(pool)};
    varve_status rc;

    for (uint32_t at = 0; at < end;) {
        const struct stretch partition = load_partition_at(load, at);
        const size_t rows = partition.end - at;
        if (rows < SHARED_PARTITION_ROWS &&
            rows * load->files->columns->field_count < SHARED_PARTITION_VALUES)
            TRY_DONE(buf_append(&small.list, &partition, sizeof partition, err));
        else
            TRY_DONE(write_partition(load, partition, pool, memory_bytes, true, err));
        at = partition.end;
    }
    TRY_DONE(pool_for(pool, small.list.length / sizeof(struct stretch), write_small, &small, err));
done:
    buf_reset(&small.list);
    return rc;
}

/* Without dedup, rows that share a series and a time go by commit, and then by their place in the
 * file. An update writes its rows anew, so the rows that they tie with move along, in their order.
 *
 * That needs the rows in memory. More are written as they come, if that is seen to keep the order.
 */
#include <stdlib.h>

#include "base/limits.h"
#include "column/cast.h"
#include "write/change/round.h"

#define MAX_HELD_BYTES (1024 * MIB)
#define BATCH_ROWS ((size_t)8192)

struct held_row {
    const struct manifest_entry *file; /* NULL for a row that a merge adds, which comes last. */
    uint64_t position;
    uint32_t row;
};

/* When the input gave the rows of one file, counting from 1. */
struct arrivals {
    uint64_t first;
    uint64_t last;
    uint64_t last_position;
    bool jumbled;
};

struct tie_keeper {
    struct batch_source source;
    struct change_round *round;
    struct sieve *sieve;
    struct batch_source *input; /* The sieve's rows, in the table's types. */
    struct arrivals *arrivals;  /* For each file. */
    uint64_t rows_seen;

    struct vector held;
    struct buf order; /* Of struct held_row. */
    bool overflows;
    size_t given;
    struct vector batch;

    struct marks peers; /* Rows that only tie with updated ones. */
    bool has_ties;
};

static varve_status refuse(varve_error *err)
{
    return error_set(err, VARVE_LIMIT,
                     "the rows to update do not fit a quarter of memory-limit, and some share a "
                     "series and a time, whose order would be lost; raise it, or take a shorter "
                     "stretch of time");
}

static bool is_full(const struct tie_keeper *self)
{
    return vector_bytes(&self->held) + self->order.length >
           MIN(self->round->view->runtime->memory_limit / 4, MAX_HELD_BYTES);
}

static bool came_in_order(const struct tie_keeper *self, struct row_address a, struct row_address b)
{
    const struct manifest_entry *const *files = self->round->view->files;

    if (a.file == b.file)
        return !self->arrivals[a.file].jumbled;
    if (view_compare_commits(files[a.file], files[b.file]) > 0)
        return self->arrivals[b.file].last < self->arrivals[a.file].first;
    return self->arrivals[a.file].last < self->arrivals[b.file].first;
}

static varve_status note_tie(void *context, const struct row_address *rows, size_t count,
                             varve_error *err)
{
    struct tie_keeper *self = context;

    self->has_ties = true;
    for (size_t i = 0; i < count; i++) {
        const bool is_updated = marks_has(&self->round->removed, rows[i]);

        if (self->overflows && (!is_updated || (i && !came_in_order(self, rows[i - 1], rows[i]))))
            return refuse(err);
        if (!is_updated)
            TRY(marks_add(&self->peers, rows[i], err));
    }
    return VARVE_OK;
}

/* Ties are what dedup would take for copies. */
static varve_status find_ties(struct tie_keeper *self, varve_error *err)
{
    struct change_round *round = self->round;
    struct view deduped = *round->view;
    struct marks updated = round->removed;
    const struct copy_search search = {
        .rows = &updated,
        .rivals = RIVALS_ALL,
        .within_files = true,
        .visit = note_tie,
        .context = self,
        .progress = &round->change->progress,
        .stats = round->stats,
        .arena = &round->arena,
    };

    deduped.contract.dedup = deduped.contract.read_dedup = true;
    deduped.contract.dedup_rule = DEDUP_LAST;
    deduped.ingest = NULL;
    updated.view = &deduped;
    return copies_search(&search, err);
}

static void note_arrivals(struct tie_keeper *self, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct row_address row = sieve_address(self->sieve, i);
        if (row.file == NO_FILE)
            continue;

        struct arrivals *arrivals = &self->arrivals[row.file];
        arrivals->jumbled |= arrivals->first && row.position < arrivals->last_position;
        arrivals->last_position = row.position;
        arrivals->last = ++self->rows_seen;
        if (!arrivals->first)
            arrivals->first = arrivals->last;
    }
}

/* Holds the rows of `source`, which reads from `sieve`, until it ends or memory is full. */
static varve_status hold(struct tie_keeper *self, struct batch_source *source,
                         const struct sieve *sieve, varve_error *err)
{
    while (!self->overflows) {
        struct vector *batch;

        TRY(source->next(source, &batch, err));
        if (!batch)
            break;
        if (sieve == self->sieve)
            note_arrivals(self, batch->length);
        for (size_t i = 0; i < batch->length; i++) {
            const struct row_address address = sieve_address(sieve, i);
            struct held_row row = {NULL, self->held.length + i, (uint32_t)(self->held.length + i)};

            if (address.file != NO_FILE) {
                row.file = self->round->view->files[address.file];
                row.position = address.position;
                TRY(marks_add(&self->round->removed, address, err));
            }
            TRY(buf_append(&self->order, &row, sizeof row, err));
        }
        TRY(vector_append_range(&self->held, batch, 0, batch->length, err));
        self->overflows = is_full(self);
    }
    return VARVE_OK;
}

static varve_status hold_peers(struct tie_keeper *self, varve_error *err)
{
    struct change_round *round = self->round;
    const struct manifest_entry **files;
    struct batch_source *source;
    struct sieve sieve = {0};
    varve_status rc;

    TRY(ARENA_NEW(&round->arena, files, round->view->file_count, err));
    for (size_t i = 0; i < round->view->file_count; i++)
        files[i] = marks_touch(&self->peers, i) ? round->view->files[i] : NULL;

    const struct view view = view_of_copies(round->view, files, round->view->file_count);
    const struct scan_request request = {
        .view = &view, .columns = self->source.schema, .stats = round->stats};
    TRY(addressed_scan_open(request, &round->arena, &round->change->progress, &source, err));
    TRY_DONE(sieve_open(&sieve, source, &self->peers, SIEVE_MARKED, err));
    TRY_DONE(hold(self, &sieve.source, &sieve, err));
    if (self->overflows)
        rc = refuse(err);
done:
    sieve_close(&sieve);
    source->close(source);
    return rc;
}

static int compare_places(const void *left, const void *right)
{
    const struct held_row *a = left;
    const struct held_row *b = right;

    if (!a->file != !b->file)
        return a->file ? -1 : 1;
    if (a->file != b->file)
        return view_compare_commits(a->file, b->file);
    return (a->position > b->position) - (a->position < b->position);
}

static varve_status give_held(struct tie_keeper *self, varve_error *err)
{
    const struct held_row *order = (const struct held_row *)self->order.data + self->given;
    const size_t count = MIN(BATCH_ROWS, self->held.length - self->given);
    uint32_t rows[BATCH_ROWS];

    for (size_t i = 0; i < count; i++)
        rows[i] = order[i].row;
    self->given += count;
    vector_reset(&self->batch);
    TRY(vector_init(&self->batch, self->source.schema, VECTOR_FLAT, err));
    return vector_append_rows(&self->batch, &self->held, rows, count, err);
}

static varve_status keeper_next(struct batch_source *source, struct vector **batch,
                                varve_error *err)
{
    struct tie_keeper *self = (struct tie_keeper *)source;

    *batch = NULL;
    if (self->given < self->held.length) {
        TRY(give_held(self, err));
        *batch = &self->batch;
        return VARVE_OK;
    }
    vector_reset(&self->held);
    buf_reset(&self->order);
    if (!self->overflows)
        return VARVE_OK;
    TRY(self->input->next(self->input, batch, err));
    if (!*batch)
        return find_ties(self, err);
    note_arrivals(self, (*batch)->length);
    return VARVE_OK;
}

static void keeper_close(struct batch_source *source)
{
    struct tie_keeper *self = (struct tie_keeper *)source;

    if (self->input)
        self->input->close(self->input);
    marks_reset(&self->peers);
    vector_reset(&self->batch);
    vector_reset(&self->held);
    buf_reset(&self->order);
}

varve_status change_keep_ties(struct change_round *round, struct sieve *updated,
                              struct batch_source **out, varve_error *err)
{
    const struct view *view = round->view;
    const struct type *columns = round->new_rows->columns;
    const char *ingest = view->ingest ? view->ingest->name : NULL;
    struct tie_keeper *self;

    TRY(ARENA_NEW(&round->arena, self, 1, err));
    *self = (struct tie_keeper){{columns, keeper_next, keeper_close}, round, updated};
    *out = &self->source;
    TRY(ARENA_NEW(&round->arena, self->arrivals, view->file_count, err));
    TRY(marks_init(&self->peers, view, err));
    TRY(vector_init(&self->held, columns, VECTOR_FLAT, err));
    TRY(conform_source_open(&updated->source, columns, ingest, &self->input, err));
    TRY(hold(self, self->input, updated, err));
    if (self->overflows)
        return VARVE_OK;
    TRY(find_ties(self, err));
    if (!self->has_ties)
        return VARVE_OK;
    TRY(hold_peers(self, err));
    if (self->held.length) /* A merge may only delete. */
        qsort(self->order.data, self->held.length, sizeof(struct held_row), compare_places);
    return VARVE_OK;
}

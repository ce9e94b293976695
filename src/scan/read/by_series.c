/* The parts of the underlying scan are called pieces here. Only unsorted files, which are sorted a
 * piece at a time, make a series span several. */
#include "scan/read/by_series.h"

#include "scan/plan/group.h"
#include "scan/read/file.h"

/* Whoever seeks may soon seek again. */
#define SOUGHT_WINDOW_ROWS 4096

struct series_read {
    struct parted_read read;
    struct scan *scan;
    struct group *group; /* NULL if no file can match. */
    size_t piece_count;
    size_t *first_pieces; /* Of each part, and then the count of pieces. */
};

struct series_reader {
    struct part_reader base;
    const struct series_read *read;
    struct part_reader *pieces;
    size_t piece;
    size_t end_piece;
    struct cut sought;
    struct buf sought_key;
};

static varve_status start_piece(struct series_reader *self, bool seeks, varve_error *err)
{
    struct group *group = self->read->group;
    struct part part = {.group = group, .index = self->piece, .is_lent = true};

    if (self->piece >= self->end_piece)
        return VARVE_OK;
    if (self->piece > 0)
        part.from = &group->cuts[self->piece - 1];
    if (self->piece + 1 < self->read->piece_count)
        part.to = &group->cuts[self->piece];
    if (seeks && group->all_sorted) {
        part.from = &self->sought;
        part.most_rows = SOUGHT_WINDOW_ROWS;
    }
    return scan_reader_start_lent(self->pieces, &part, err);
}

static varve_status start_reader(struct part_reader *base, size_t part, varve_error *err)
{
    struct series_reader *self = (struct series_reader *)base;

    self->piece = self->read->first_pieces[part];
    self->end_piece = self->read->first_pieces[part + 1];
    return start_piece(self, false, err);
}

varve_status by_series_seek(struct part_reader *reader, struct slice key, int64_t time,
                            varve_error *err)
{
    struct series_reader *self = (struct series_reader *)reader;

    buf_clear(&self->sought_key);
    TRY(buf_append(&self->sought_key, key.data, key.length, err));
    self->sought = (struct cut){buf_slice(&self->sought_key), time};
    self->piece = 0;
    self->end_piece = self->read->piece_count;
    for (size_t end = self->end_piece; end - self->piece > 1;) {
        const size_t middle = self->piece + (end - self->piece) / 2;

        if (cut_compare(self->read->group->cuts[middle - 1], self->sought) <= 0)
            self->piece = middle;
        else
            end = middle;
    }
    return start_piece(self, true, err);
}

static varve_status read_next(struct part_reader *base, struct scan_batch **batch, varve_error *err)
{
    struct series_reader *self = (struct series_reader *)base;

    *batch = NULL;
    while (self->piece < self->end_piece) {
        TRY(self->pieces->next(self->pieces, batch, err));
        if (*batch)
            break;
        self->piece++;
        TRY(start_piece(self, false, err));
    }
    return VARVE_OK;
}

static void free_reader(struct part_reader *base)
{
    struct series_reader *self = (struct series_reader *)base;

    part_reader_free(self->pieces);
    buf_reset(&self->sought_key);
    mem_free(self);
}

static varve_status new_reader(struct parted_read *read, struct part_reader **out, varve_error *err)
{
    struct series_reader *self;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->base = (struct part_reader){start_reader, read_next, free_reader};
    self->read = (struct series_read *)read;

    const varve_status rc = scan_reader_new(&self->read->scan->read, &self->pieces, err);
    if (rc == VARVE_OK)
        *out = &self->base;
    else
        free_reader(&self->base);
    return rc;
}

static void free_read(struct parted_read *read)
{
    struct series_read *self = (struct series_read *)read;

    scan_free(self->scan);
    mem_free(self->first_pieces);
    mem_free(self);
}

static varve_status form_parts(struct series_read *self, varve_error *err)
{
    struct scan *scan = self->scan;

    scan->by_series = true;
    scan->read.is_serial = scan->key_count == 0;
    if (scan->group_count) {
        self->group = scan->groups;
        TRY(file_explain_failure(group_prepare(scan, self->group, err), err));
        self->piece_count = self->group->parts_used;
    }
    TRY(MEM_NEW(self->first_pieces, self->piece_count + 1, err));
    for (size_t i = 0; i < self->piece_count; i++) {
        if (i == 0 || (scan->key_count && self->group->cuts[i - 1].time == INT64_MIN))
            self->first_pieces[self->read.part_count++] = i;
    }
    self->first_pieces[self->read.part_count] = self->piece_count;
    return VARVE_OK;
}

varve_status scan_by_series_open(const struct scan_request *request, struct parted_read **out,
                                 varve_error *err)
{
    struct scan_request whole = *request;
    struct series_read *self;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->read = (struct parted_read){.schema = request->columns,
                                      .runtime = request->view->runtime,
                                      .route = "scan",
                                      .new_reader = new_reader,
                                      .free = free_read};
    whole.one_group = true;
    whole.any_order = whole.series_unused = false;
    TRY_DONE(scan_new(&whole, &self->scan, err));
    TRY_DONE(form_parts(self, err));
    *out = &self->read;
done:
    if (rc != VARVE_OK)
        free_read(&self->read);
    return rc;
}

struct series_extent by_series_extent(const struct parted_read *read)
{
    const struct series_read *self = (const struct series_read *)read;

    if (!self->group)
        return (struct series_extent){TIME_RANGE_NONE, 0, self->scan->row_bytes};
    return (struct series_extent){time_range_common(self->group->times, self->scan->time_filter),
                                  self->group->longest_series, self->scan->row_bytes};
}

bool by_series_seeks_rows(const struct parted_read *read)
{
    const struct group *group = ((const struct series_read *)read)->group;

    return !group || group->all_sorted;
}

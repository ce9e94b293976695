/* Reading a feed: the rows of each step in turn, in the feed's columns. */
#include "column/cast.h"
#include "feed/feed.h"

#define PREFETCHED_STEPS 32

struct feed_reader {
    struct batch_source source;
    struct feed *feed;
    const varve_progress *progress;
    struct scan_stats *stats;
    size_t steps_begun;
    struct difference *difference;
    int64_t rows_given;
    struct vector batch;
};

/* Leaves out of an old struct the fields that the new one lacks, at any depth. The result borrows
 * from `old`, or is in the arena. */
static varve_status drop_lost_fields(struct arena *arena, struct vector *old,
                                     const struct type *new, varve_error *err)
{
    struct type *kept;
    size_t count = 0;

    if (!type_is_nested(old->type) || old->type->kind != new->kind)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, kept, 1, err));
    *kept = *old->type;
    TRY(ARENA_NEW(arena, kept->fields, old->child_count, err));
    for (size_t i = 0; i < old->child_count; i++) {
        const int same = type_find_name(new, old->type->fields[i].name);

        if (same < 0) {
            vector_reset(&old->children[i]);
            continue;
        }
        TRY(drop_lost_fields(arena, &old->children[i], &new->fields[same].type, err));
        kept->fields[count] = old->type->fields[i];
        kept->fields[count].type = *old->children[i].type;
        vector_swap(&old->children[count++], &old->children[i]);
    }
    old->child_count = kept->field_count = count;
    old->type = kept;
    return VARVE_OK;
}

/* As the copy has them: by name, and null where the old columns lack one. */
static varve_status take_old_column(struct vector *rows, const struct field *field,
                                    struct vector *out, varve_error *err)
{
    const int position = type_find_name(rows->type, field->name);
    struct arena arena = {0};

    if (position < 0) {
        TRY(vector_init(out, &field->type, VECTOR_FLAT, err));
        return vector_append_nulls(out, rows->length, err);
    }
    vector_swap(out, &rows->children[position]);

    varve_status rc = drop_lost_fields(&arena, out, &field->type, err);
    if (rc == VARVE_OK)
        rc = vector_cast(out, field, 0, err);
    if (rc != VARVE_OK)
        vector_reset(out);
    if (rc != VARVE_OK && rc != VARVE_NO_MEMORY)
        error_prefix(err, "the table was replaced by one that cannot hold the old rows, so empty "
                          "the copy, drop any consumer and start again");
    arena_reset(&arena);
    return rc;
}

static varve_status fill_constant(struct vector *out, const struct field *field, struct value value,
                                  size_t count, varve_error *err)
{
    TRY(vector_init(out, &field->type, VECTOR_RUNS, err));
    return vector_append_value(out, &value, count, err);
}

/* The caller sets the values. */
static varve_status make_room(struct vector *out, const struct field *field, size_t count,
                              varve_error *err)
{
    TRY(vector_init(out, &field->type, VECTOR_FLAT, err));
    TRY(buf_resize(&out->values, count * type_width(&field->type), err));
    return vector_extend(out, NULL, 0, count, err);
}

static varve_status fill_own_columns(struct feed_reader *self, const struct feed_step *step,
                                     enum side side, const struct vector *rows, varve_error *err)
{
    const size_t first = self->source.schema->field_count - FEED_OWN_COLUMNS;
    const struct field *fields = &self->source.schema->fields[first];
    struct vector *columns = &self->batch.children[first];
    const struct value change = {.bytes = slice_of_text(side == SIDE_AFTER ? "upsert" : "delete")};
    const size_t count = rows->length;

    TRY(fill_constant(&columns[0], &fields[0], change, count, err));
    TRY(make_room(&columns[1], &fields[1], count, err));
    TRY(fill_constant(&columns[2], &fields[2], (struct value){.integer = step->snapshot_id}, count,
                      err));
    TRY(make_room(&columns[3], &fields[3], count, err));

    uint8_t *expired = memset(columns[1].values.data, 0, count);
    if (side == SIDE_BEFORE && step->expired_before != INT64_MIN) {
        const struct vector *times = &rows->children[step->view->state->columns.time];

        for (size_t row = 0; row < count; row++)
            expired[row] = VECTOR_DATA(int64_t, times)[row] < step->expired_before;
    }

    int64_t *order = VECTOR_DATA(int64_t, &columns[3]);
    const int64_t given = self->rows_given;
    for (size_t row = 0; row < count; row++)
        order[row] = given + (int64_t)row;
    self->rows_given += (int64_t)count;
    return VARVE_OK;
}

static varve_status fill_batch(struct feed_reader *self, enum side side, struct vector *rows,
                               varve_error *err)
{
    const struct feed_step *step = &self->feed->steps[self->steps_begun - 1];
    const struct type *schema = self->source.schema;
    struct vector *batch = &self->batch;

    if (!batch->type)
        TRY(vector_init(batch, schema, VECTOR_FLAT, err));
    for (size_t i = 0; i < schema->field_count; i++)
        vector_reset(&batch->children[i]);
    TRY(fill_own_columns(self, step, side, rows, err));
    for (size_t i = 0; i < schema->field_count - FEED_OWN_COLUMNS; i++) {
        if (step->view == &self->feed->view)
            vector_swap(&batch->children[i], &rows->children[i]);
        else
            TRY(take_old_column(rows, &schema->fields[i], &batch->children[i], err));
    }
    batch->length = rows->length;
    return VARVE_OK;
}

static void prefetch(const struct feed *feed, size_t first)
{
    const struct snapshot *snapshots[PREFETCHED_STEPS];
    size_t count = 0;

    for (size_t i = first; i < MIN(first + PREFETCHED_STEPS, feed->step_count); i++) {
        if (feed->steps[i].snapshots[SIDE_AFTER])
            snapshots[count++] = feed->steps[i].snapshots[SIDE_AFTER];
    }
    if (count > 1)
        manifest_lists_prefetch(feed->view.store, feed->view.runtime->cache, snapshots, count);
}

static varve_status begin_step(struct feed_reader *self, varve_error *err)
{
    const struct feed *feed = self->feed;
    const struct feed_step *step = &feed->steps[self->steps_begun];
    const struct difference_request request = {
        step->view,  {step->snapshots[SIDE_BEFORE], step->snapshots[SIDE_AFTER]}, self->progress,
        self->stats, step->view != &feed->view && feed->deletes_old_rows,
    };

    if (self->steps_begun++ % PREFETCHED_STEPS == 0)
        prefetch(feed, self->steps_begun - 1);
    return difference_open(&request, &self->difference, err);
}

static varve_status next_batch(struct batch_source *source, struct vector **batch, varve_error *err)
{
    struct feed_reader *self = (struct feed_reader *)source;
    struct vector *rows = NULL;
    enum side side = SIDE_AFTER;

    *batch = NULL;
    self->feed->was_begun = true;
    for (;;) {
        if (self->difference)
            TRY(difference_next(self->difference, &side, &rows, err));
        if (rows)
            break;
        difference_close(self->difference);
        self->difference = NULL;
        if (self->steps_begun == self->feed->step_count) {
            self->feed->was_read = true;
            return VARVE_OK;
        }
        TRY(begin_step(self, err));
    }
    TRY(fill_batch(self, side, rows, err));
    *batch = &self->batch;
    return VARVE_OK;
}

static void close_reader(struct batch_source *source)
{
    struct feed_reader *self = (struct feed_reader *)source;

    vector_reset(&self->batch);
    difference_close(self->difference);
    feed_release(self->feed);
    mem_free(self);
}

varve_status feed_read(struct feed *feed, const varve_progress *progress, struct scan_stats *stats,
                       struct parted_read **out, varve_error *err)
{
    struct feed_reader *self;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    *self = (struct feed_reader){{&feed->schema, next_batch, close_reader}, feed, progress, stats};
    feed->references++;
    return parted_read_from_source(&self->source, feed->view.runtime, "changes", out, err);
}

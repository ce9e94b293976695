/* A point is checked first, and stored only if all of it fits. */
#include "text/points/points.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "text/points/columns.h"

#define KNOWN_SERIES_BYTES (64 * MIB)
#define GROWTH 4
#define MOST_MEASUREMENTS 10000

/* A batch has a slot for every column of every row, however few of them the text fills. */
#define MOST_CELLS ((size_t)16 * 1000 * 1000)

/* Where InfluxDB 3 takes a timestamp to be in the next finer unit. */
#define LARGEST_SECONDS INT64_C(5000000000)

/* Tables. */

static void table_clear(struct point_table *table)
{
    point_columns_truncate(table, 0);
    buf_reset(&table->lines);
    buf_reset(&table->times);
    buf_reset(&table->series);
    buf_reset(&table->columns);
    buf_reset(&table->fields);
    intern_reset(&table->clock_keys);
    buf_reset(&table->clocks);
    intern_reset(&table->untimed);
    intern_reset(&table->keys);
    intern_reset(&table->texts);
    *table = (struct point_table){table->measurement, table->target};
}

void points_clear(struct points *points)
{
    for (size_t i = 0; i < points_table_count(points); i++)
        table_clear(points_table_at(points, i));
    buf_clear(&points->tables);
    arena_reset(&points->arena);
    line_reader_trim(&points->reader, KNOWN_SERIES_BYTES);
    points->lines = points->refused = points->swallowed = 0;
    points->first_malformed.number = 0;
    points->untimed_span_us = 0;
    points->cells = 0;
}

void points_reset(struct points *points)
{
    points_clear(points);
    buf_reset(&points->tables);
    line_reader_reset(&points->reader);
}

static varve_status table_begin(struct points *points, struct point_table *table, varve_error *err)
{
    struct point_target *target = &table->target;

    table->stamp = ++points->stamps;
    if (!target->time_column)
        target->time_column = LINE_TIME_COLUMN;
    if (target->schema)
        return buf_append(&table->fields, target->schema->fields,
                          target->schema->field_count * sizeof(struct field), err);

    const struct field own[] = {{.name = LINE_TIME_COLUMN}, {.name = INGEST_COLUMN_NAME}};
    target->ingest_column = INGEST_COLUMN_NAME;
    return buf_append(&table->fields, own, sizeof own, err);
}

static varve_status add_table(struct points *points, struct line_name *measurement,
                              varve_error *err)
{
    struct point_table *table;

    if (points_table_count(points) == MOST_MEASUREMENTS)
        return error_set(err, VARVE_LIMIT, "more than %d measurements", MOST_MEASUREMENTS);
    TRY(ARENA_NEW(&points->arena, table, 1, err));
    TRY(buf_append(&points->tables, &table, sizeof(struct point_table *), err));
    table->measurement = measurement;
    measurement->note = (struct line_note){points->first_stamp, {table}};

    const varve_status rc =
        points->describe(points->context, measurement->text, &table->target, err);
    if (rc != VARVE_INVALID)
        return rc == VARVE_OK ? table_begin(points, table, err) : rc;
    table->refusal = arena_strdup(&points->arena, err->message);
    return table->refusal ? VARVE_OK : error_no_memory(err);
}

/* Checking a point. */

static varve_status read_time(const struct points *points, const struct line_point *point,
                              int64_t *out, varve_error *err)
{
    int64_t unit_ns = points->unit_ns;

    if (!unit_ns) {
        unit_ns = NS_PER_SECOND;
        for (int64_t size = point->time / LARGEST_SECONDS; size && unit_ns > 1; size /= 1000)
            unit_ns /= 1000;
    }
    if (__builtin_mul_overflow(point->time, unit_ns, out) || *out == INT64_MAX ||
        *out <= INT64_MIN + 1)
        return error_set(
            err, VARVE_INVALID,
            "the timestamp %.*s is outside the years 1677 to 2262; check the precision",
            SLICE_ARGS(point->time_text));
    return VARVE_OK;
}

/* For the first time of a table that is not a whole microsecond. */
static varve_status admit_nanos(struct point_table *table, varve_error *err)
{
    const struct point_target *target = &table->target;
    const int column = target->schema ? type_find_name(target->schema, target->time_column) : -1;
    const bool widens = column >= 0 && !type_is_nanoseconds(&target->schema->fields[column].type);

    if (widens && target->cannot_widen)
        return error_set(err, VARVE_INVALID,
                         "the timestamp has nanoseconds, and the table cannot take them: %s",
                         target->cannot_widen);
    table->has_nanos = true;
    table->widens |= widens;
    return VARVE_OK;
}

static varve_status check_tags(struct points *points, struct point_table *table,
                               const struct line_series *series, varve_error *err)
{
    for (size_t i = 0; i < series->tag_count; i++) {
        const struct line_tag *tag = series->tags[i];
        struct value value;

        TRY(point_column_find(points, table, tag->name, NULL, err));

        const struct point_column *column = tag->name->note.item;
        if (column->plain_kind != LINE_STRING)
            TRY(point_column_convert_tag(column, tag->value, &value, err));
    }
    return VARVE_OK;
}

/* Leaves each field's column in the note of its name. */
static varve_status check_point(struct points *points, struct point_table *table,
                                const struct line_point *point, int64_t *time_ns, varve_error *err)
{
    if (point->series->note.stamp != table->stamp)
        TRY(check_tags(points, table, point->series, err));
    for (const struct line_field *field = point->fields, *end = field + point->field_count;
         field < end; field++) {
        struct value value;
        bool widens;

        TRY(point_column_find(points, table, field->name, field, err));

        struct point_column *column = field->name->note.item;
        if ((int)field->kind != column->plain_kind)
            TRY(point_column_convert(table, column, field, &value, &widens, err));
    }
    if (!point->time_text.length)
        return VARVE_OK;
    TRY(read_time(points, point, time_ns, err));
    if (table->has_nanos || *time_ns % NS_PER_US == 0)
        return VARVE_OK;
    return admit_nanos(table, err);
}

/* The same in any order. */
static uint64_t hash_tags(const struct line_series *series)
{
    uint64_t key = 0;

    for (size_t i = 0; i < series->tag_count; i++) {
        const struct line_tag *tag = series->tags[i];
        const uint64_t pair[] = {hash_bytes(tag->name->text), hash_bytes(tag->value)};

        key += hash_bytes(slice_of(pair, sizeof pair));
    }
    return key;
}

/* Refuses a point that would take the place of a different one. */
static varve_status check_clash(struct point_table *table, const struct line_point *point,
                                int64_t time_ns, varve_error *err)
{
    const uint64_t key[] = {hash_tags(point->series), (uint64_t)time_ns,
                            hash_bytes(cursor_rest(&point->rest))};
    const struct slice without_fields = slice_of(key, 2 * sizeof *key);
    uint32_t id;

    if (intern_find(&table->keys, without_fields, NULL) &&
        !intern_find(&table->texts, slice_of(key, sizeof key), NULL))
        return error_set(err, VARVE_INVALID,
                         "an earlier line has this series and time, and %s would keep only one; a "
                         "table with dedup=merge joins them",
                         table->target.name);
    TRY(intern_add(&table->keys, without_fields, &id, err));
    return intern_add(&table->texts, slice_of(key, sizeof key), &id, err);
}

/* Storing it. */

/* These buffers start anew for each input, and grow side by side, so that each step is a copy. */
static inline varve_status push(struct buf *buf, const void *item, size_t size, varve_error *err)
{
    if (buf->capacity - buf->length < size)
        TRY(buf_grow(buf, size + (GROWTH - 1) * buf->length, err));
    memcpy(buf->data + buf->length, item, size);
    buf->length += size;
    return VARVE_OK;
}

static varve_status add_series(struct points *points, struct point_table *table,
                               struct line_series *source, varve_error *err)
{
    struct point_series *series;

    TRY(ARENA_NEW(&points->arena, series, 1, err));
    series->source = source;
    series->position = (uint32_t)(table->series.length / sizeof(struct point_series *));
    source->note = (struct line_note){table->stamp, {series}};
    return buf_append(&table->series, &series, sizeof(struct point_series *), err);
}

static varve_status find_clock(struct point_table *table, struct point_series *series,
                               varve_error *err)
{
    const uint32_t known = table->clock_keys.count;
    const uint64_t key = hash_tags(series->source);
    uint32_t id;

    TRY(intern_add(&table->clock_keys, slice_of(&key, sizeof key), &id, err));
    if (id == known)
        TRY(buf_append(&table->clocks, &(int64_t){0}, sizeof(int64_t), err));
    series->clock = id + 1;
    return VARVE_OK;
}

/* Points without a time share that of their arrival, so that their fields merge. Where one would
 * replace another's value, its series moves on by a microsecond. */
static varve_status time_arrival(struct points *points, struct point_table *table,
                                 const struct line_point *point, int64_t *time_ns, varve_error *err)
{
    struct point_series *series = point->series->note.item;
    uint32_t id;

    if (!series->clock)
        TRY(find_clock(table, series, err));

    int64_t *past_us = (int64_t *)table->clocks.data + series->clock - 1;
    uint64_t key[] = {series->clock, (uint64_t)*past_us, 0};
    for (size_t i = 0; i < point->field_count; i++) {
        key[2] = table->target.drops_copies ? 0 : (uintptr_t)point->fields[i].name;
        if (intern_find(&table->untimed, slice_of(key, sizeof key), NULL)) {
            key[1] = (uint64_t)++ * past_us;
            break;
        }
    }
    for (size_t i = 0; i < point->field_count; i++) {
        key[2] = table->target.drops_copies ? 0 : (uintptr_t)point->fields[i].name;
        TRY(intern_add(&table->untimed, slice_of(key, sizeof key), &id, err));
    }
    points->untimed_span_us = MAX(points->untimed_span_us, *past_us);
    *time_ns = (points->now_us + *past_us) * NS_PER_US;
    return VARVE_OK;
}

static varve_status store_slowly(struct point_table *table, struct point_column *column,
                                 const struct line_field *field, varve_error *err)
{
    struct value value;
    bool widens;

    TRY(point_column_convert(table, column, field, &value, &widens, err));
    if (widens)
        point_column_widen(column);
    table->widens |= widens && !column->is_new;
    TRY(vector_append_nulls(&column->values, table->rows - column->values.length, err));
    return vector_append_value(&column->values, &value, 1, err);
}

static varve_status store_fields(struct point_table *table, const struct line_point *point,
                                 varve_error *err)
{
    const size_t row = table->rows;

    for (const struct line_field *field = point->fields, *end = field + point->field_count;
         field < end; field++) {
        struct point_column *column = field->name->note.item;
        struct vector *values = &column->values;

        if ((int)field->kind != column->plain_kind || field->kind > LINE_REAL ||
            values->length != row || values->null_count) {
            TRY(store_slowly(table, column, field, err));
            continue;
        }
        TRY(push(&values->values, &field->integer, sizeof field->integer, err));
        values->length++;
    }
    return VARVE_OK;
}

/* A batch has the whole key, also where no line has its tags. */
static size_t cells_of_row(const struct point_table *table)
{
    return MAX(point_column_count(table), table->target.series_key.count);
}

/* `columns_before` is how many the table had before the point was checked. */
static varve_status store_point(struct points *points, struct point_table *table,
                                const struct line_point *point, size_t columns_before,
                                int64_t time_ns, varve_error *err)
{
    const size_t columns = point_column_count(table);

    for (size_t i = columns_before; i < columns; i++)
        table->adds |= point_column_at(table, i)->is_new;
    points->cells += cells_of_row(table) + (columns - columns_before) * table->rows;
    if (points->cells > MOST_CELLS)
        return error_set(err, VARVE_LIMIT, "its lines times their tables' columns are over %zu",
                         MOST_CELLS);
    if (point->series->note.stamp != table->stamp)
        TRY(add_series(points, table, point->series, err));
    if (!point->time_text.length)
        TRY(time_arrival(points, table, point, &time_ns, err));

    const struct point_series *series = point->series->note.item;
    const struct point_line line = {point->line, point->number, series->position};
    TRY(store_fields(table, point, err));
    TRY(push(&table->lines, &line, sizeof line, err));
    TRY(push(&table->times, &time_ns, sizeof time_ns, err));
    table->rows++;
    return VARVE_OK;
}

/* Lines. */

static varve_status add_refusal(struct points *points, struct point_refusal refusal,
                                varve_error *err)
{
    const size_t listed = MIN(points->refused, POINTS_LISTED_REFUSALS);
    const bool is_first_malformed = refusal.is_malformed && !points->first_malformed.number;
    size_t at = listed;

    while (at && points->refusals[at - 1].number > refusal.number)
        at--;
    points->refused++;
    if (at == POINTS_LISTED_REFUSALS && !is_first_malformed)
        return VARVE_OK;

    char *reason = arena_strdup(&points->arena, refusal.reason);
    if (!reason)
        return error_no_memory(err);
    utf8_scrub(reason, strlen(reason));
    refusal.reason = reason;
    if (is_first_malformed)
        points->first_malformed = refusal;
    if (at < POINTS_LISTED_REFUSALS) {
        memmove(&points->refusals[at + 1], &points->refusals[at],
                (MIN(listed, POINTS_LISTED_REFUSALS - 1) - at) * sizeof refusal);
        points->refusals[at] = refusal;
    }
    return VARVE_OK;
}

static varve_status take_point(struct points *points, const struct line_point *point,
                               varve_error *err)
{
    int64_t time_ns = 0;

    if (point->measurement->note.stamp != points->first_stamp)
        TRY(add_table(points, point->measurement, err));

    struct point_table *table = point->measurement->note.item;
    if (table->refusal)
        return error_set(err, VARVE_INVALID, "%s", table->refusal);

    const size_t columns_before = point_column_count(table);
    varve_status rc = check_point(points, table, point, &time_ns, err);
    if (rc == VARVE_OK && table->target.drops_copies && point->time_text.length)
        rc = check_clash(table, point, time_ns, err);
    if (rc == VARVE_OK)
        return store_point(points, table, point, columns_before, time_ns, err);
    point_columns_truncate(table, columns_before);
    return rc;
}

/* Whether a quote was left open, or a string has line feeds, nobody can tell. So the lines in it
 * are not taken for points, but are counted as lost ones. */
static void count_swallowed(struct points *points, const struct line_point *point,
                            varve_error *cause)
{
    const uint8_t *end = point->line.data + point->line.length;
    uint32_t last = point->number + 1;

    for (const uint8_t *at = point->line.data; (at = memchr(at, '\n', (size_t)(end - at)));
         last++) {
        at++;
        points->swallowed += at < end && *at != '\n' && *at != '\r' && *at != '#';
    }
    if (last > point->number + 1)
        error_prefix(cause, "a quote takes in lines %" PRIu32 " to %" PRIu32, point->number + 1,
                     last);
}

static varve_status read_lines(struct points *points, struct line_input in, varve_error *err)
{
    struct line_point point;
    varve_error cause;

    while (line_next(&in, &point)) {
        varve_status rc = line_read_series(&points->reader, &point, &cause);

        if (rc == VARVE_OK)
            rc = line_read_fields(&points->reader, &point, &cause);

        const bool is_malformed = rc != VARVE_OK && line_is_malformed(&points->reader);
        if (rc != VARVE_OK)
            count_swallowed(points, &point, &cause);
        else
            rc = take_point(points, &point, &cause);
        if (rc == VARVE_INVALID)
            TRY(add_refusal(
                points,
                (struct point_refusal){point.line, point.number + 1, is_malformed, cause.message},
                err));
        else if (rc != VARVE_OK)
            return error_copy(err, &cause);
    }
    return VARVE_OK;
}

varve_status points_read(struct points *points, struct slice text, varve_error *err)
{
    points->first_stamp = ++points->stamps;
    TRY(read_lines(points, (struct line_input){cursor_of(text)}, err));
    points->lines = points->refused + points->swallowed;
    for (size_t i = 0; i < points_table_count(points); i++)
        points->lines += points_table_at(points, i)->rows;
    return VARVE_OK;
}

varve_status points_reread(struct points *points, struct point_table *table,
                           const struct point_target *target, varve_error *err)
{
    struct buf lines = table->lines;
    varve_status rc;

    points->cells -= table->rows * cells_of_row(table);
    table->lines = (struct buf){0};
    table->target = *target;
    table_clear(table);
    TRY_DONE(table_begin(points, table, err));
    for (size_t at = 0; at < lines.length; at += sizeof(struct point_line)) {
        const struct point_line *line = (const struct point_line *)(lines.data + at);

        TRY_DONE(read_lines(points, (struct line_input){cursor_of(line->text), line->number}, err));
    }
done:
    buf_reset(&lines);
    return rc;
}

varve_status points_refuse(struct points *points, struct point_table *table, const char *reason,
                           varve_error *err)
{
    const struct point_line *lines = (const struct point_line *)table->lines.data;

    for (size_t i = 0; i < table->rows; i++)
        TRY(add_refusal(points,
                        (struct point_refusal){lines[i].text, lines[i].number + 1, false, reason},
                        err));
    table_clear(table);
    return VARVE_OK;
}

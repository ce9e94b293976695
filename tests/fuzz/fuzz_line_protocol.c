/* Line protocol, from detection to typed batches; and as a server takes it. */
#include "text/points/points.h"
#include "text_fuzz.h"

#define MOST_COLUMNS 40

static varve_status describe_nothing(void *context, struct slice measurement,
                                     struct point_target *out, varve_error *err)
{
    (void)context, (void)measurement, (void)err;
    *out = (struct point_target){"n.t", .dedups = true, .most_columns = MOST_COLUMNS};
    return VARVE_OK;
}

static void put_rows(const struct vector *batch, struct buf *out)
{
    for (size_t i = 0; i < batch->child_count; i++) {
        const struct field *field = &batch->type->fields[i];

        FUZZ_CHECK(batch->children[i].length == batch->length);
        buf_put_text(out, field->name);
        for (size_t row = 0; row < batch->length; row++) {
            const struct value value = vector_get(&batch->children[i], row);

            value_format(&field->type, &value, out);
        }
    }
}

/* The table that a batch makes must take the same lines into the same columns, unchanged. */
static void check_second_write(struct points *points, struct point_table *table,
                               const struct vector *batch, struct name_list tags)
{
    struct point_target made = table->target;
    struct vector again = {0};

    made.schema = batch->type;
    made.series_key = tags;
    made.cannot_add = made.cannot_widen = "it is checked";
    FUZZ_CHECK(points_reread(points, table, &made, NULL) == VARVE_OK);
    FUZZ_CHECK(table->rows == batch->length && !point_table_outgrows(table));
    FUZZ_CHECK(points_take_batch(points, table, &again, &tags, NULL) == VARVE_OK);
    FUZZ_CHECK(!tags.count && type_equal(again.type, batch->type));
    vector_reset(&again);
}

static bool take_points(struct points *points, struct slice text, struct buf *out)
{
    const bool is_read = points_read(points, text, NULL) == VARVE_OK;

    for (size_t i = 0; is_read && i < points_table_count(points); i++) {
        struct point_table *table = points_table_at(points, i);
        struct vector batch = {0};
        struct name_list tags;

        if (!table->rows)
            continue;
        FUZZ_CHECK(points_take_batch(points, table, &batch, &tags, NULL) == VARVE_OK);
        put_rows(&batch, out);
        check_second_write(points, table, &batch, tags);
        vector_reset(&batch);
    }
    for (size_t i = 0; i < points->refused && i < POINTS_LISTED_REFUSALS; i++)
        buf_put_format(out, "%u%s", points->refusals[i].number, points->refusals[i].reason);
    points_clear(points);
    return is_read;
}

/* What a reader has learned must change nothing. */
static void points_fuzz(struct slice text)
{
    struct points points = {.unit_ns = text.length % 2, .describe = describe_nothing};
    struct buf first = {0};
    struct buf second = {0};

    if (take_points(&points, text, &first) && take_points(&points, text, &second)) {
        FUZZ_CHECK(slice_equal(buf_slice(&first), buf_slice(&second)));
        FUZZ_CHECK(utf8_is_valid(buf_slice(&first)));
    }
    points_reset(&points);
    buf_reset(&first);
    buf_reset(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    points_fuzz(slice_of(data, size ? size - 1 : 0));
    return text_fuzz(FORMAT_LINE, data, size);
}

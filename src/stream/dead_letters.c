#include "stream/dead_letters.h"

#include <stdio.h>

#include "base/intern.h"
#include "base/limits.h"
#include "base/runtime.h"
#include "base/utf8.h"
#include "column/arrow/schema.h"
#include "stream/layout.h"
#include "stream/rows.h"

#define BOOKMARK "dead-letters"

/* The first four tell one message from another, also where an earlier binding left the table. */
enum {
    LETTER_PARTITION,
    LETTER_OFFSET,
    LETTER_GENERATION,
    LETTER_MESSAGE_TIME,
    LETTER_KEY_COUNT,
    LETTER_MATERIALIZED = LETTER_KEY_COUNT,
    LETTER_REASON,
    LETTER_PAYLOAD,
    LETTER_COUNT,
};

static const struct field letter_fields[LETTER_COUNT] = {
    {.id = FIELD_ID_NONE, .name = COLUMN_PARTITION, .type.kind = TYPE_INT},
    {.id = FIELD_ID_NONE, .name = COLUMN_OFFSET, .type.kind = TYPE_LONG},
    {.id = FIELD_ID_NONE, .name = COLUMN_GENERATION, .type.kind = TYPE_INT},
    {.id = FIELD_ID_NONE, .name = "message_ts", .type.kind = TYPE_TIMESTAMPTZ},
    {.id = FIELD_ID_NONE, .name = COLUMN_MATERIALIZED, .type.kind = TYPE_TIMESTAMPTZ},
    {.id = FIELD_ID_NONE, .name = "reason", .type.kind = TYPE_STRING},
    {.id = FIELD_ID_NONE, .name = "payload", .type.kind = TYPE_BINARY},
};

static const struct type letter_type = {
    .kind = TYPE_STRUCT, .field_count = LETTER_COUNT, .fields = (struct field *)letter_fields};

varve_status dead_letters_add(struct batch *batch, int32_t generation, int32_t partition,
                              const struct source_message *message, const char *reason,
                              int64_t now_us, varve_error *err)
{
    const struct slice payload =
        slice_of(message->payload.data, MIN(message->payload.length, LIMIT_VALUE_BYTES));
    struct value values[LETTER_COUNT] = {
        {.integer = partition},
        {.integer = message->offset},
        {.integer = generation},
        {.is_null = message->time_us == SOURCE_UNKNOWN, .integer = message->time_us},
        {.integer = now_us},
        {.bytes = slice_of_text(reason)},
        {.bytes = payload},
    };
    struct vector *letters = &batch->letters;
    char with_topic[4 * VARVE_ERROR_MESSAGE_SIZE];

    if (message->topic.length) {
        (void)snprintf(with_topic, sizeof with_topic, "%s (topic %.*s)", reason,
                       (int)message->topic.length, (const char *)message->topic.data);
        utf8_scrub(with_topic, strlen(with_topic));
        values[LETTER_REASON].bytes = slice_of_text(with_topic);
    }
    if (!letters->type)
        TRY(vector_init(letters, &letter_type, VECTOR_FLAT, err));
    for (size_t i = 0; i < LETTER_COUNT; i++)
        TRY(vector_append_value(&letters->children[i], &values[i], 1, err));
    letters->length++;
    batch->bytes += LETTER_COUNT * sizeof(int64_t) + strlen(reason) + payload.length;
    return VARVE_OK;
}

struct slice dead_letters_reason(const struct vector *letters)
{
    return vector_bytes_at(&letters->children[LETTER_REASON], 0);
}

varve_status dead_letters_open(varve_lake *lake, const char *name, varve_table **out,
                               varve_error *err)
{
    struct layout layout = {0};
    varve_status rc = varve_table_open(lake, name, out, err);

    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
    rc = layout_read(*out, &layout, err);
    for (size_t i = 0; i < LETTER_COUNT && (rc == VARVE_OK || rc == VARVE_INVALID); i++) {
        const int at = type_find_name(&layout.schema, letter_fields[i].name);

        if (at < 0 || !type_equal(&layout.schema.fields[at].type, &letter_fields[i].type))
            rc = error_set(err, VARVE_EXISTS,
                           "the table %s is where dead letters would go, but holds something else",
                           name);
    }
    layout_reset(&layout);
    if (rc != VARVE_OK) {
        varve_table_close(*out);
        *out = NULL;
    }
    return rc;
}

varve_status dead_letters_count(varve_lake *lake, const char *name, uint64_t *count,
                                varve_error *err)
{
    varve_table *table;
    varve_status rc = dead_letters_open(lake, name, &table, err);

    *count = 0;
    if (table)
        rc = rows_count(table, NULL, count, err);
    varve_table_close(table);
    return rc == VARVE_EXISTS ? VARVE_OK : rc;
}

varve_status dead_letters_drop(varve_lake *lake, const char *name, varve_error *err)
{
    varve_table *table;
    varve_status rc = dead_letters_open(lake, name, &table, err);

    if (table)
        rc = varve_table_drop_opened(table, err);
    varve_table_close(table);
    return rc == VARVE_EXISTS || rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

static varve_status create_table(varve_lake *lake, const char *name, varve_table **out,
                                 varve_error *err)
{
    const varve_property settings[] = {
        {"time-column", COLUMN_MATERIALIZED}, {"chunk", "month"}, {"ingest-time", "false"}};
    struct ArrowSchema schema;
    const varve_create_options options = {.struct_size = sizeof options,
                                          .schema = &schema,
                                          .settings = settings,
                                          .setting_count = COUNT_OF(settings),
                                          .if_not_exists = true};

    TRY(arrow_schema_export(&letter_type, NULL, &schema, err));

    const varve_status rc = varve_table_create(lake, name, &options, out, err);
    schema.release(&schema);
    return rc;
}

/* The letters in hand, numbered by row, and which of them the table has. */
struct search {
    struct intern keys;
    bool *is_stored;
};

static struct slice key_of(const struct vector *letters, size_t row, int64_t key[LETTER_KEY_COUNT])
{
    for (size_t i = 0; i < LETTER_KEY_COUNT; i++) {
        const struct value value = vector_get(&letters->children[i], row);

        key[i] = value.is_null ? SOURCE_UNKNOWN : value.integer;
    }
    return slice_of(key, LETTER_KEY_COUNT * sizeof *key);
}

static varve_status note_stored(void *context, const struct vector *stored, varve_error *err)
{
    const struct search *search = context;
    int64_t key[LETTER_KEY_COUNT];
    uint32_t id;

    (void)err;
    for (size_t row = 0; row < stored->length; row++) {
        if (intern_find(&search->keys, key_of(stored, row, key), &id))
            search->is_stored[id] = true;
    }
    return VARVE_OK;
}

static varve_status find_stored(varve_table *table, const struct vector *letters,
                                struct search *search, varve_error *err)
{
    const char *columns[LETTER_KEY_COUNT];
    varve_literal lowest = rows_integer(INT64_MAX);
    const varve_filter filter = rows_compare(COLUMN_OFFSET, VARVE_FILTER_GREATER_EQUAL, &lowest);
    int64_t key[LETTER_KEY_COUNT];
    varve_view *view;
    uint32_t id;

    for (size_t i = 0; i < LETTER_KEY_COUNT; i++)
        columns[i] = letter_fields[i].name;
    TRY(MEM_NEW(search->is_stored, letters->length, err));
    for (size_t row = 0; row < letters->length; row++) {
        TRY(intern_add(&search->keys, key_of(letters, row, key), &id, err));
        lowest.integer = MIN(lowest.integer, key[LETTER_OFFSET]);
    }
    TRY(rows_view(table, &view, err));

    const varve_scan_options options = {
        .columns = columns, .column_count = LETTER_KEY_COUNT, .filter = &filter};
    const varve_status rc = rows_scan(view, options, note_stored, search, err);
    varve_view_close(view);
    return rc;
}

static varve_status append_after(varve_table *table, const char *bookmark, struct vector *letters,
                                 varve_error *err)
{
    const struct runtime runtime = runtime_default();
    char moved[UUID_TEXT_SIZE];
    const varve_commit_options commit = {.struct_size = sizeof commit,
                                         .bookmark = BOOKMARK,
                                         .bookmark_from = bookmark,
                                         .bookmark_to = moved};
    const varve_append_options options = {.struct_size = sizeof options, .commit = &commit};
    struct ArrowArrayStream stream;

    runtime_uuid(&runtime, moved);
    TRY(rows_stream(&letter_type, letters, 1, &stream, err));
    return varve_table_append(table, &stream, &options, NULL, err);
}

varve_status dead_letters_commit(varve_lake *lake, const char *name, const struct vector *letters,
                                 varve_error *err)
{
    struct search search = {0};
    struct vector fresh = {0};
    char *bookmark = NULL;
    varve_table *table;
    varve_status rc;

    TRY_DONE(dead_letters_open(lake, name, &table, err));
    if (!table)
        TRY_DONE(create_table(lake, name, &table, err));
    TRY_DONE(varve_table_bookmark(table, BOOKMARK, &bookmark, err));
    TRY_DONE(find_stored(table, letters, &search, err));
    TRY_DONE(vector_init(&fresh, &letter_type, VECTOR_FLAT, err));
    for (size_t row = 0; row < letters->length; row++) {
        if (!search.is_stored[row])
            TRY_DONE(vector_append_range(&fresh, letters, row, 1, err));
    }
    if (fresh.length)
        TRY_DONE(append_after(table, bookmark, &fresh, err));
done:
    vector_reset(&fresh);
    mem_free(search.is_stored);
    intern_reset(&search.keys);
    varve_free(bookmark);
    varve_table_close(table);
    return rc;
}

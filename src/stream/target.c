#include "stream/target.h"

#include <inttypes.h>

#include "column/arrow/schema.h"
#include "stream/dead_letters.h"
#include "stream/rows.h"

#define BOOKMARK "binding"

void target_close(struct target *target)
{
    varve_table_close(target->table);
    layout_reset(&target->layout);
    varve_free(target->bookmark);
    position_reset(&target->position);
    *target = (struct target){0};
}

varve_status target_open(struct target *target, struct registry *registry,
                         const struct binding *binding, varve_error *err)
{
    *target = (struct target){registry, binding};

    varve_status rc = varve_table_open(registry->lake, binding->table, &target->table, err);
    if (rc == VARVE_OK)
        rc = varve_table_bookmark(target->table, BOOKMARK, &target->bookmark, err);
    if (rc == VARVE_NOT_FOUND) {
        varve_table_close(target->table);
        target->table = NULL;
        return position_parse(binding->start, &target->position, err);
    }
    TRY(rc);
    TRY(layout_read(target->table, &target->layout, err));
    if (target->bookmark) {
        TRY(position_parse(target->bookmark, &target->position, err));
        target->is_claimed = strcmp(target->position.binding_id, binding->id) == 0;
    }
    return target->is_claimed ? VARVE_OK : position_parse(binding->start, &target->position, err);
}

static varve_status changed(const char *what, varve_error *err)
{
    return error_set(err, VARVE_CONFLICT, "%s has changed", what);
}

/* A table that was dropped is one more change. */
static varve_status unless_dropped(const struct target *target, varve_status status,
                                   varve_error *err)
{
    if (status == VARVE_NOT_FOUND && varve_table_refresh(target->table, NULL) == VARVE_NOT_FOUND)
        return changed("the table", err);
    return status;
}

static varve_status check_bookmark(const struct target *target, varve_error *err)
{
    char *now;

    TRY(unless_dropped(target, varve_table_bookmark(target->table, BOOKMARK, &now, err), err));

    const bool is_same = strcmp(now ? now : "", target->bookmark ? target->bookmark : "") == 0;
    varve_free(now);
    return is_same ? VARVE_OK : changed("the position", err);
}

varve_status target_check_claimable(const struct target *target, varve_error *err)
{
    uint64_t rows;

    if (!target->table || target->is_claimed)
        return VARVE_OK;
    TRY(rows_count(target->table, NULL, &rows, err));
    if (!rows)
        return VARVE_OK;

    /* They may be those of another runner, which has claimed the table meanwhile. */
    TRY(check_bookmark(target, err));
    return error_set(err, VARVE_INVALID,
                     "the table %s already holds %" PRIu64 " other row%s; a binding needs a table "
                     "that is missing or empty",
                     target->binding->table, rows, rows == 1 ? "" : "s");
}

static varve_status adapt(const struct target *target, const struct design *design,
                          varve_error *err)
{
    struct ArrowSchema schema;
    const varve_adapt_options options = {.struct_size = sizeof options,
                                         .schema = &schema,
                                         .tags = design->tags.names,
                                         .tag_count = design->tags.count};

    TRY(arrow_schema_export(&design->columns, NULL, &schema, err));

    const varve_status rc = varve_table_adapt(target->table, &options, NULL, err);
    schema.release(&schema);
    return unless_dropped(target, rc, err);
}

/* A table refuses a first load that casts doubt on its key. A log can wait for the user to decide,
 * but a queue would overflow meanwhile. */
static varve_status accept_dedup(const struct target *target, varve_error *err)
{
    static const varve_property chosen = {"dedup-assumed", "false"};

    if (!target->binding->is_queue || !target->layout.is_dedup_assumed)
        return VARVE_OK;
    return varve_table_alter(target->table, &chosen, 1, err);
}

varve_status target_claim(struct target *target, varve_error *err)
{
    bool is_complete = true;

    if (!target->table)
        return VARVE_OK;
    TRY(target_check_claimable(target, err));
    TRY(accept_dedup(target, err));
    for (size_t i = 0; i < ORIGIN_COUNT; i++)
        is_complete &= type_find_name(&target->layout.schema, origin_columns.fields[i].name) >= 0;
    if (!is_complete) {
        TRY(adapt(target, &(struct design){origin_columns}, err));
        TRY(layout_read(target->table, &target->layout, err));
    }
    return target->is_claimed ? VARVE_OK : target_store(target, &target->position, NULL, NULL, err);
}

/* VARVE_CONFLICT unless the registry still has the binding as it was read. */
static varve_status find_unchanged(const struct target *target, json_t *bindings, json_t **out,
                                   varve_error *err)
{
    const struct binding *binding = target->binding;

    *out = json_object_get(bindings, binding->name);

    const char *id = json_string_value(json_object_get(*out, "id"));
    const char *start = json_string_value(json_object_get(*out, "start"));
    if (!id || !start || strcmp(id, binding->id) != 0 ||
        json_integer_value(json_object_get(*out, "revision")) != binding->revision)
        return changed("the binding", err);
    if (!target->table && strcmp(start, target->bookmark ? target->bookmark : binding->start) != 0)
        return changed("the position", err);
    return VARVE_OK;
}

static varve_status check_table(const struct target *target, varve_error *err)
{
    struct layout now = {0};

    if (!target->table) {
        varve_table *table;
        const varve_status rc =
            varve_table_open(target->registry->lake, target->binding->table, &table, err);

        varve_table_close(table);
        if (rc == VARVE_OK)
            return changed("the table", err);
        return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
    }
    TRY(check_bookmark(target, err));

    varve_status rc = layout_read(target->table, &now, err);
    if (rc == VARVE_OK && !type_equal(&now.schema, &target->layout.schema))
        rc = changed("the table's schema", err);
    layout_reset(&now);
    return unless_dropped(target, rc, err);
}

/* The order matters. Whoever changes a binding then moves its bookmark, so either the change is
 * seen here or the next write fails. */
varve_status target_check_current(struct target *target, varve_error *err)
{
    json_t *bindings;
    json_t *stored;

    TRY(check_table(target, err));
    TRY(registry_read(target->registry, &bindings, err));

    const varve_status rc = find_unchanged(target, bindings, &stored, err);
    json_decref(bindings);
    return rc;
}

varve_commit_options target_guard(const struct target *target)
{
    return (varve_commit_options){.struct_size = sizeof(varve_commit_options),
                                  .bookmark = BOOKMARK,
                                  .bookmark_from = target->bookmark,
                                  .bookmark_to = target->bookmark};
}

varve_status target_release(struct target *target, varve_error *err)
{
    varve_commit_options commit = target_guard(target);

    commit.bookmark_to = NULL;
    return unless_dropped(target, varve_table_commit(target->table, &commit, err), err);
}

static varve_status append_rows(const struct target *target, struct batch *batch,
                                const varve_commit_options *commit, varve_append_result *result,
                                varve_error *err)
{
    const struct value now = {.integer = varve_lake_now_us(target->registry->lake)};
    const varve_append_options options = {.struct_size = sizeof options, .commit = commit};
    const size_t column = target->layout.data.field_count + ORIGIN_MATERIALIZED;
    struct ArrowArrayStream rows;

    for (size_t i = 0; i < batch->chunk_count; i++)
        TRY(vector_append_value(&batch->chunks[i].children[column], &now, batch->chunks[i].length,
                                err));
    TRY(rows_stream(&target->layout.row, batch->chunks, batch->chunk_count, &rows, err));
    return varve_table_append(target->table, &rows, &options, result, err);
}

struct start_edit {
    const struct target *target;
    const char *start;
};

static varve_status edit_start(void *context, json_t *bindings, varve_error *err)
{
    const struct start_edit *edit = context;
    json_t *stored;

    TRY(find_unchanged(edit->target, bindings, &stored, err));
    if (edit->target->table)
        TRY(target_remember(&edit->target->layout, stored, err));
    return registry_set(stored, "start", json_string(edit->start), err);
}

static varve_status commit_position(struct target *target, const char *text, struct batch *batch,
                                    varve_append_result *result, varve_error *err)
{
    varve_commit_options commit = target_guard(target);

    if (!target->table)
        return registry_edit(target->registry, edit_start, &(struct start_edit){target, text}, err);
    commit.bookmark_to = text;
    if (batch && batch->chunk_count)
        return unless_dropped(target, append_rows(target, batch, &commit, result, err), err);
    TRY(unless_dropped(target, varve_table_commit(target->table, &commit, err), err));
    table_tidy_history(target->table, target->position.serial + 1);
    return VARVE_OK;
}

const struct field *target_level_column(const struct target *target, size_t index)
{
    const struct type *data = &target->layout.data;
    const int named = type_find_name(data, target->binding->topic_columns.items[index].name);

    for (size_t i = 0; i < data->field_count; i++) {
        if (data->fields[i].id == target->position.level_ids[index])
            return &data->fields[i];
    }
    return named < 0 ? NULL : &data->fields[named];
}

varve_status target_store(struct target *target, const struct position *position,
                          struct batch *batch, varve_append_result *result, varve_error *err)
{
    struct position next = {0};
    char *text = NULL;
    varve_status rc;

    TRY_DONE(position_copy(position, &next, err));
    next.serial = target->position.serial + 1;
    next.level_count = target->binding->topic_columns.count;
    for (size_t i = 0; i < next.level_count; i++) {
        const struct field *column = target_level_column(target, i);

        next.level_ids[i] = column ? column->id : 0;
    }
    TRY_DONE(position_format(&next, &text, err));
    TRY_DONE(commit_position(target, text, batch, result, err));

    position_reset(&target->position);
    mem_free(target->bookmark);
    target->position = next;
    target->bookmark = text;
    target->is_claimed = target->table != NULL;
    return VARVE_OK;
done:
    position_reset(&next);
    mem_free(text);
    return rc;
}

varve_status target_build(struct target *target, const struct design *design, varve_error *err)
{
    const struct binding *binding = target->binding;
    varve_create_options options = {.struct_size = sizeof options,
                                    .schema_text = binding->schema_text,
                                    .settings = binding->table_settings.items,
                                    .setting_count = binding->table_settings.count};
    struct ArrowSchema schema = {0};
    varve_table *table;

    if (target->table)
        return adapt(target, design, err);
    if (!binding->schema_text) {
        TRY(arrow_schema_export(&design->columns, NULL, &schema, err));
        options.schema = &schema;
        options.settings = design->settings;
        options.setting_count = design->setting_count;
    }

    const varve_status rc =
        varve_table_create(target->registry->lake, binding->table, &options, &table, err);
    if (schema.release)
        schema.release(&schema);
    varve_table_close(table);

    /* Another runner came first, and its guess of the keys stands. */
    return rc == VARVE_EXISTS ? VARVE_OK : rc;
}

/* Another runner may be ahead, and have letters of the next topic. It moves the position before it
 * writes any, so letters that were opened before the position is found unmoved are the old ones. */
static varve_status drop_letters(struct target *target, varve_error *err)
{
    varve_table *letters;
    varve_status rc =
        dead_letters_open(target->registry->lake, target->binding->dead_letters, &letters, err);

    if (!letters)
        return rc == VARVE_EXISTS || rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
    TRY_DONE(target_check_current(target, err));
    rc = varve_table_drop_opened(letters, err);
    if (rc == VARVE_NOT_FOUND)
        rc = VARVE_OK;
done:
    varve_table_close(letters);
    return rc;
}

varve_status target_count_foreign(const struct target *target, uint64_t *rows, varve_error *err)
{
    const varve_filter foreign = {.op = VARVE_FILTER_IS_NULL, .column = COLUMN_OFFSET};

    *rows = 0;
    if (!target->table)
        return VARVE_OK;
    return unless_dropped(target, rows_count(target->table, &foreign, rows, err), err);
}

varve_status target_drop(struct target *target, const struct position *position, varve_error *err)
{
    uint64_t foreign;
    char *text;

    TRY(drop_letters(target, err));
    TRY(position_format(position, &text, err));

    varve_status rc =
        registry_edit(target->registry, edit_start, &(struct start_edit){target, text}, err);
    mem_free(text);
    TRY(rc);
    if (!target->table)
        return VARVE_OK;

    /* A drop cannot be guarded by the bookmark, so these come as late as they can. */
    TRY(target_store(target, &target->position, NULL, NULL, err));
    TRY(target_count_foreign(target, &foreign, err));
    if (foreign)
        return changed("the table", err);
    rc = varve_table_drop_opened(target->table, err);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

static varve_status remember_setting(const varve_contract *contract, const char *name,
                                     json_t *settings, varve_error *err)
{
    varve_status rc = VARVE_OK;
    char *value;

    TRY(varve_contract_get(contract, name, &value, err));
    json_object_del(settings, name);
    if (value && *value)
        rc = registry_set(settings, name, json_string(value), err);
    varve_free(value);
    return rc;
}

static varve_status remember_contract(const varve_contract *contract, json_t *settings,
                                      varve_error *err)
{
    static const char *const names[] = {
        "time-column", "series-key",  "chunk-interval",     "buckets",
        "dedup",       "other-times", "ingest-time-column", "retention"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        TRY(remember_setting(contract, names[i], settings, err));

    const char *dedup = json_string_value(json_object_get(settings, "dedup"));
    if (dedup && strcmp(dedup, "true") == 0) {
        TRY(remember_setting(contract, "dedup-rule", settings, err));
        TRY(remember_setting(contract, "dedup-key", settings, err));
    }
    if (!varve_contract_ingest_time_column(contract))
        TRY(registry_set(settings, "ingest-time", json_string("false"), err));
    return VARVE_OK;
}

varve_status target_remember(const struct layout *layout, json_t *stored, varve_error *err)
{
    const size_t opening = strlen("struct<");
    struct buf text = {0};
    json_t *settings;
    varve_status rc;

    type_format(&layout->data, &text);
    TRY_DONE(buf_check(&text, err));
    TRY_DONE(registry_set(stored, "schema",
                          json_stringn(buf_text(&text) + opening, text.length - opening - 1), err));
    TRY_DONE(registry_child(stored, "table-settings", &settings, err));
    rc = remember_contract(layout->contract, settings, err);
done:
    buf_reset(&text);
    return rc;
}

#include "stream/decoder.h"

#include <stdio.h>

#include "base/limits.h"
#include "column/grow.h"
#include "stream/dead_letters.h"

/* Small enough that the messages and their cells stay in a core's cache. */
#define CHUNK_TEXT_BYTES (256 * KIB)
#define CHUNK_MESSAGES 4096

/* What a column of a chunk costs beyond its values. */
#define COLUMN_OVERHEAD_BYTES 512

#define MOST_LEFT_OUT_NOTES 100

/* A sender's clock may be ahead of the broker's by this part of the repeated hour. */
#define MOST_CLOCK_LEAD_PARTS 6

void decoder_reset(struct decoder *decoder)
{
    design_reset(&decoder->design);
    parsed_reset(&decoder->parsed);
    vector_reset(&decoder->converted);
    intern_reset(&decoder->names);
    intern_reset(&decoder->key_tags);
    intern_reset(&decoder->left_out);
    stamps_reset(&decoder->stamps);
    arena_reset(&decoder->arena);
    *decoder = (struct decoder){0};
}

/* An endless input cannot be surveyed, so each value is read on its own. */
static varve_status plan_reading(struct decoder *decoder, const struct field *field,
                                 struct reading *out, varve_error *err)
{
    const struct text_options *options = &decoder->binding->text;
    const bool guesses_unit = !options->epoch_unit_ns && !options->time_pattern;

    *out = (struct reading){
        .source = slice_of_text(field->name),
        .field = field,
        .day_order = options->day_order,
        .time_pattern = options->time_pattern,
        .epoch_unit_ns = guesses_unit ? EPOCH_UNIT_BY_SIZE : options->epoch_unit_ns,
        .may_be_null = !field->required,
    };
    TRY(ARENA_NEW(&decoder->arena, out->children, field->type.field_count, err));
    for (size_t i = 0; i < field->type.field_count; i++)
        TRY(plan_reading(decoder, &field->type.fields[i], &out->children[i], err));
    return VARVE_OK;
}

varve_status decoder_init(struct decoder *decoder, const struct binding *binding,
                          const struct layout *layout, const struct events *events,
                          varve_error *err)
{
    *decoder = (struct decoder){binding, layout, events};
    if (!layout->contract)
        return VARVE_OK;

    const char *time_column = varve_contract_time_column(layout->contract);
    decoder->data = (struct field){.name = "", .type = layout->data};
    TRY(plan_reading(decoder, &decoder->data, &decoder->reading, err));
    for (size_t i = 0; i < layout->data.field_count; i++) {
        struct reading *reading = &decoder->reading.children[i];
        const struct field *field = reading->field;
        uint32_t id;

        TRY(intern_add(&decoder->names, reading->source, &id, err));
        reading->is_time_column = time_column && strcmp(field->name, time_column) == 0;
        reading->is_placed_by_rows = reading->is_time_column;
        reading->may_be_null &= !reading->is_time_column;
        if (layout_is_key(layout, field->name)) {
            reading->as_dictionary = field->type.kind == TYPE_STRING;
            TRY(intern_add(&decoder->key_tags, reading->source, &id, err));
        }
    }
    return VARVE_OK;
}

/* NULL unless the table has a column for the tags outside its key. */
static const struct intern *overflow_filter(const struct decoder *decoder)
{
    return intern_find(&decoder->names, slice_of_text(LINE_OVERFLOW_COLUMN), NULL)
               ? &decoder->key_tags
               : NULL;
}

/* A first word or boolean must not decide what becomes of the numbers that follow it. */
static varve_status parse(struct decoder *decoder, varve_error *err)
{
    const struct type *data = &decoder->layout->data;

    TRY(parsed_fill(&decoder->parsed, decoder->binding, overflow_filter(decoder), err));
    for (size_t i = 0; i < data->field_count && parsed_sorts_values(decoder->binding); i++) {
        const struct field *field = &data->fields[i];

        if ((field->type.kind == TYPE_STRING || field->type.kind == TYPE_BOOLEAN) &&
            !field->type.flavor && !layout_orders_by(decoder->layout, field->name))
            TRY(parsed_move_numbers(&decoder->parsed, slice_of_text(field->name), err));
    }
    return VARVE_OK;
}

/* Of the two times that a clock showed alike, a row has the one near which its message was sent.
 * `*refused` is set if one was sent too late to tell. */
static varve_status place_repeated(struct decoder *decoder, const struct wall_times *times,
                                   bool *refused, varve_error *err)
{
    struct parsed *parsed = &decoder->parsed;
    size_t index = 0;

    while (!decoder->reading.children[index].is_time_column)
        index++;

    struct vector *column = &decoder->converted.children[index];
    const int64_t per_second = type_is_nanoseconds(column->type) ? NS_PER_SECOND : US_PER_SECOND;
    for (uint32_t row = 0; row < column->length; row++) {
        if (!times->is_repeated[index][row])
            continue;

        const size_t message = sheet_row_at(parsed->sheet, row).line;
        const int64_t sent_us = parsed->messages[message].time_us;
        int64_t *time = &VECTOR_DATA(int64_t, column)[row];
        const int64_t first_s = *time / per_second - (*time % per_second < 0);
        const int64_t shift_s =
            zone_nearest_change(decoder->binding->text.zone, first_s).seconds_back;
        const int64_t delay_s = sent_us / US_PER_SECOND - first_s;

        if (sent_us == SOURCE_UNKNOWN || delay_s >= shift_s + shift_s / 2) {
            *refused = true;
            TRY(parsed_refuse(parsed, message,
                              "the clock showed its time twice, and it was sent too late to tell "
                              "which is meant; send the time with its offset",
                              err));
        } else if (delay_s >= shift_s - shift_s / MOST_CLOCK_LEAD_PARTS) {
            *time += shift_s * per_second;
        }
    }
    return VARVE_OK;
}

/* Leaves the rows of the good messages, and no others, both parsed and converted; or asks for wider
 * columns. */
static varve_status convert(struct decoder *decoder, struct sheet *view, varve_error *err)
{
    struct parsed *parsed = &decoder->parsed;
    const struct binding *binding = decoder->binding;

    for (;;) {
        struct wall_times times = {0};

        TRY(parsed_project(parsed, binding, &decoder->names,
                           varve_contract_time_column(decoder->layout->contract), view, err));
        TRY(convert_sheet(&parsed->sheets, view, &decoder->reading, &binding->text,
                          &decoder->converted, &times, err));

        const struct problem *problems = (const struct problem *)parsed->sheets.problems.data;
        const size_t count = parsed->sheets.problems.length / sizeof *problems;
        bool refused = count > 0;

        if (!refused && times.counts.repeated)
            TRY(place_repeated(decoder, &times, &refused, err));
        if (!refused)
            return VARVE_OK;

        if (count && decoder->widens_columns) {
            TRY(design_widening(parsed, binding, decoder->layout, &decoder->reading,
                                &decoder->design, err));
            decoder->has_design = decoder->design.columns.field_count > 0;
            if (decoder->has_design)
                return VARVE_OK;
        }

        /* A bad row takes the others of its message with it. */
        for (size_t i = 0; i < count; i++)
            TRY(parsed_refuse(parsed, problems[i].row.line, problems[i].reason, err));
        TRY(parse(decoder, err));
    }
}

/* The rows are kept without the member, so their messages are kept as dead letters too. */
static varve_status save_messages(struct parsed *parsed, const struct cell_column *column,
                                  const char *name, varve_error *err)
{
    char reason[2 * VARVE_ERROR_MESSAGE_SIZE];

    (void)snprintf(reason, sizeof reason, "its rows lack '%s', which could not be given a column",
                   name);
    for (size_t i = 0; i < column_cell_count(column); i++) {
        const struct cell *cell = &column_cells(column)[i];
        const uint32_t row = column_row_of(column, cell->slot);

        if (cell->kind != CELL_NULL)
            TRY(parsed_refuse(parsed, sheet_row_at(parsed->sheet, row).line, reason, err));
    }
    return VARVE_OK;
}

static varve_status leave_out(struct decoder *decoder, const struct cell_column *column,
                              const char *path, struct slice name, varve_error *err)
{
    const uint32_t known = decoder->left_out.count;
    char full[VARVE_ERROR_MESSAGE_SIZE];
    uint32_t id;

    (void)snprintf(full, sizeof full, "%.200s%s%.*s", path, *path ? "." : "", SLICE_ARGS(name));
    if (decoder->binding->adds_columns && !decoder->binding->fields.count)
        TRY(save_messages(&decoder->parsed, column, full, err));
    if (known == MOST_LEFT_OUT_NOTES)
        return VARVE_OK;
    TRY(intern_add(&decoder->left_out, slice_of_text(full), &id, err));
    if (id == known)
        events_tell(decoder->events, "note", "Messages have '%s', which %s has no column for%s.",
                    full, decoder->binding->table,
                    *path || decoder->binding->adds_columns ? "" : "; --add-columns adds fields");
    return VARVE_OK;
}

static bool has_field(const struct type *type, struct slice name, const struct field **out)
{
    for (size_t i = 0; i < type->field_count; i++) {
        *out = &type->fields[i];
        if (slice_equal(name, slice_of_text((*out)->name)))
            return true;
    }
    return false;
}

static varve_status check_nested(struct decoder *decoder, const struct cell_column *column,
                                 const struct field *field, varve_error *err)
{
    if (field->type.kind == TYPE_LIST && column->element)
        return check_nested(decoder, column->element, field->type.fields, err);
    for (uint32_t i = 0; field->type.kind == TYPE_STRUCT && i < column->names.count; i++) {
        const struct slice name = intern_key(&column->names, i);
        const struct field *member;

        if (has_field(&field->type, name, &member))
            TRY(check_nested(decoder, column->members[i], member, err));
        else if (column_has_values(column->members[i]))
            TRY(leave_out(decoder, column->members[i], field->name, name, err));
    }
    return VARVE_OK;
}

static bool is_stray(const struct decoder *decoder, uint32_t member)
{
    const struct cell_column *root = &decoder->parsed.sheet->root;
    const struct slice name = intern_key(&root->names, member);
    const struct binding *binding = decoder->binding;

    if (intern_find(&decoder->names, name, NULL) || !column_has_values(root->members[member]))
        return false;
    if (binding->measurement && slice_equal(name, slice_of_text(LINE_MEASUREMENT_COLUMN)))
        return false;
    return !binding->is_line_protocol || !slice_equal(name, slice_of_text(LINE_TIME_COLUMN)) ||
           !varve_contract_is_time_series(decoder->layout->contract);
}

/* Asks for columns for the values that have none, or else says that they are left out. A user who
 * names fields has chosen to leave out the rest. */
static varve_status check_members(struct decoder *decoder, const struct sheet *view,
                                  varve_error *err)
{
    const struct cell_column *root = &decoder->parsed.sheet->root;
    const struct binding *binding = decoder->binding;
    bool may_lack = false;

    for (uint32_t i = 0; i < root->names.count; i++)
        may_lack |= (binding->adds_columns || design_is_tag(root, i)) && is_stray(decoder, i);
    for (size_t i = 0; i < binding->fields.count; i++)
        may_lack |=
            !intern_find(&decoder->names, slice_of_text(binding->fields.items[i].name), NULL);
    for (size_t i = 0; i < binding->topic_columns.count; i++)
        may_lack |= !intern_find(&decoder->names,
                                 slice_of_text(binding->topic_columns.items[i].name), NULL);
    if (may_lack)
        TRY(design_columns(&decoder->parsed, binding, decoder->layout, &decoder->design, err));
    decoder->has_design = may_lack && decoder->design.columns.field_count;
    if (decoder->has_design)
        return VARVE_OK;

    for (uint32_t i = 0; i < root->names.count && !binding->fields.count; i++) {
        if (is_stray(decoder, i))
            TRY(leave_out(decoder, root->members[i], "", intern_key(&root->names, i), err));
    }
    for (size_t i = 0; i < decoder->layout->data.field_count; i++)
        TRY(check_nested(decoder, view->root.members[i], &decoder->layout->data.fields[i], err));
    return VARVE_OK;
}

static varve_status fill_origins(const struct parsed *parsed, const struct delivery *delivery,
                                 struct vector *columns, varve_error *err)
{
    const uint32_t rows = sheet_row_count(parsed->sheet);
    uint8_t *partitions;
    uint8_t *offsets;

    TRY(grow_values(&columns[ORIGIN_PARTITION], rows, &partitions, err));
    TRY(grow_values(&columns[ORIGIN_OFFSET], rows, &offsets, err));
    for (uint32_t row = 0; row < rows; row++) {
        const struct source_message *message =
            &parsed->messages[sheet_row_at(parsed->sheet, row).line];

        ((int32_t *)partitions)[row] = delivery->cursors[message->cursor].partition;
        ((int64_t *)offsets)[row] = message->offset;
    }
    TRY(vector_extend(&columns[ORIGIN_PARTITION], NULL, 0, rows, err));
    TRY(vector_extend(&columns[ORIGIN_OFFSET], NULL, 0, rows, err));
    return vector_append_value(&columns[ORIGIN_GENERATION],
                               &(struct value){.integer = delivery->generation}, rows, err);
}

/* Moves the converted columns into a new chunk of the batch. */
static varve_status keep_rows(struct decoder *decoder, const struct delivery *delivery,
                              struct batch *batch, varve_error *err)
{
    const size_t data_count = decoder->layout->data.field_count;

    TRY(MEM_GROW(batch->chunks, batch->chunk_capacity, batch->chunk_count + 1, err));

    struct vector *chunk = &batch->chunks[batch->chunk_count++];
    TRY(vector_init(chunk, &decoder->layout->row, VECTOR_FLAT, err));
    for (size_t i = 0; i < data_count; i++)
        vector_swap(&chunk->children[i], &decoder->converted.children[i]);
    TRY(fill_origins(&decoder->parsed, delivery, chunk->children + data_count, err));
    chunk->length = sheet_row_count(decoder->parsed.sheet);
    batch->bytes += vector_bytes(chunk) + chunk->child_count * COLUMN_OVERHEAD_BYTES;
    return VARVE_OK;
}

static varve_status add_parsed(struct decoder *decoder, const struct delivery *delivery,
                               struct batch *batch, varve_error *err)
{
    struct parsed *parsed = &decoder->parsed;
    struct sheet view;

    if (sheet_row_count(parsed->sheet) && !decoder->layout->contract) {
        decoder->has_design = true;
        return decoder->binding->schema_text
                   ? VARVE_OK
                   : design_table(parsed, decoder->binding, &decoder->design, err);
    }
    if (sheet_row_count(parsed->sheet))
        TRY(convert(decoder, &view, err));
    if (decoder->has_design)
        return VARVE_OK;
    if (sheet_row_count(parsed->sheet)) {
        TRY(stamps_spread(&decoder->stamps, decoder->layout, &view, parsed->is_stamped,
                          &decoder->converted, err));
        TRY(check_members(decoder, &view, err));
        TRY(keep_rows(decoder, delivery, batch, err));
    }
    for (size_t i = 0; i < parsed->count; i++) {
        const struct source_message *message = &parsed->messages[i];

        if (parsed->reasons[i])
            TRY(dead_letters_add(batch, delivery->generation,
                                 delivery->cursors[message->cursor].partition, message,
                                 parsed->reasons[i], delivery->now_us, err));
    }
    batch->messages += parsed->count;
    return VARVE_OK;
}

/* A row has a slot in every column, however few of them its message fills. */
static size_t cell_bytes(const struct decoder *decoder, size_t rows)
{
    return rows * decoder->layout->row.field_count * sizeof(int64_t);
}

static varve_status add_chunk(struct decoder *decoder, const struct delivery *delivery,
                              const struct source_message *messages, size_t count,
                              struct batch *batch, varve_error *err)
{
    struct parsed *parsed = &decoder->parsed;

    if (decoder->has_design)
        return VARVE_OK;
    TRY(parsed_begin(parsed, messages, count, err));
    TRY(parse(decoder, err));

    const bool is_too_large =
        cell_bytes(decoder, sheet_row_count(parsed->sheet)) > 2 * delivery->most_bytes;
    if (is_too_large && count == 1) {
        sheet_truncate(parsed->sheet, 0);
        TRY(parsed_refuse(parsed, 0, "the message has more rows than memory-limit has room for",
                          err));
    }
    if (count == 1 || (!parsed->hit_limit && !is_too_large))
        return add_parsed(decoder, delivery, batch, err);
    TRY(add_chunk(decoder, delivery, messages, count / 2, batch, err));
    return add_chunk(decoder, delivery, messages + count / 2, count - count / 2, batch, err);
}

varve_status decoder_add(struct decoder *decoder, const struct delivery *delivery,
                         struct batch *batch, size_t *taken, varve_error *err)
{
    const size_t before = batch->bytes;

    for (*taken = 0;
         *taken < delivery->polled.count && batch->bytes - before < delivery->most_bytes;) {
        const struct source_message *messages = delivery->polled.messages + *taken;
        const size_t most = MIN(delivery->polled.count - *taken, CHUNK_MESSAGES);
        size_t count = 0;

        for (size_t bytes = 0; count < most && bytes < CHUNK_TEXT_BYTES &&
                               cell_bytes(decoder, count) < delivery->most_bytes;)
            bytes += messages[count++].payload.length;
        TRY(add_chunk(decoder, delivery, messages, count, batch, err));
        *taken += count;
    }
    return VARVE_OK;
}

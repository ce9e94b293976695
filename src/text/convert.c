/* Columns are converted one at a time. A value that cannot be read leaves a null and marks its row,
 * and the marked rows are taken out at the end. */
#include "text/convert.h"

#include <stdio.h>

#include "base/json_writer.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "column/grow.h"
#include "column/variant.h"
#include "text/infer/spelling.h"
#include "text/scalar.h"

#define QUOTED_VALUE_BYTES 80

struct converter {
    struct sheets *sheets;
    const struct sheet *sheet;
    const struct text_options *options;
    struct wall_times *times;
    const struct reading *row;
    bool *is_bad; /* For each row. */
    size_t bad_count;
};

/* One column on its way into a vector of `slots` rows. */
struct target {
    const struct cell_column *column; /* Never NULL, though it may have no cells. */
    const struct reading *reading;
    struct vector *vector;
    uint32_t slots;
    uint8_t *validity; /* Starts all null. */
};

static varve_status mark_bad(struct converter *converter, uint32_t row, const char *reason,
                             varve_error *err)
{
    if (converter->is_bad[row])
        return VARVE_OK;
    converter->is_bad[row] = true;
    converter->bad_count++;
    return sheets_add_problem(converter->sheets, sheet_row_at(converter->sheet, row), reason, err);
}

/* A cell that spells a missing value is null, unless a time would be made up in its place. Any
 * other is at fault. */
static varve_status refuse_cell(struct converter *converter, const struct target *target,
                                const struct cell *cell, const char *fault, varve_error *err)
{
    const struct slice shown = utf8_truncate(cell_text(cell), QUOTED_VALUE_BYTES);
    char reason[VARVE_ERROR_MESSAGE_SIZE];

    if (spelling_is_missing(ascii_trim(cell_text(cell))) &&
        !(target->reading->is_time_column && target->reading->may_be_null))
        return VARVE_OK;
    (void)snprintf(reason, sizeof reason, "column '%s': '%.*s%s' %s", target->reading->field->name,
                   SLICE_ARGS(shown), shown.length < cell->length ? "..." : "", fault);
    return mark_bad(converter, column_row_of(target->column, cell->slot), reason, err);
}

static inline void set_valid(const struct target *target, uint32_t slot)
{
    target->validity[slot / 8] |= (uint8_t)(1U << slot % 8);
}

static varve_status convert_fixed(struct converter *converter, const struct target *target,
                                  varve_error *err)
{
    const struct reading *reading = target->reading;
    const struct scalar_reader reader = {reading, converter->options, &converter->times->counts};
    const scalar_fn read = scalar_function(&reading->field->type);
    const size_t width = type_width(&reading->field->type);
    const struct cell *cells = column_cells(target->column);
    const size_t count = column_cell_count(target->column);
    const struct cell *previous = NULL; /* The last that was read, if reading it again is slow. */
    const bool is_slow = type_is_timestamp(&reading->field->type) && !converter->options->zone;
    uint8_t *values;

    TRY(grow_values(target->vector, target->slots, &values, err));
    memset(values, 0, target->slots * width);
    for (size_t i = 0; i < count; i++) {
        if (cells[i].kind == CELL_NULL)
            continue;

        /* Many series report at the same time. */
        if (previous && cell_equal(previous, &cells[i])) {
            store_u64(values + cells[i].slot * width, load_u64(values + previous->slot * width));
            set_valid(target, cells[i].slot);
            continue;
        }

        const uint64_t repeated_before = reader.counts->repeated;
        const char *fault = read(&reader, &cells[i], values + cells[i].slot * width);
        if (reading->is_placed_by_rows && reader.counts->repeated != repeated_before)
            converter->times->is_repeated[reading - converter->row->children][cells[i].slot] = true;
        previous = is_slow && !fault ? &cells[i] : NULL;
        if (fault)
            TRY(refuse_cell(converter, target, &cells[i], fault, err));
        else
            set_valid(target, cells[i].slot);
    }
    for (uint32_t slot = 0; reading->has_default_time && slot < target->slots; slot++) {
        if (!bit_get(target->validity, slot))
            store_u64(values + slot * width, (uint64_t)reading->default_time);
        set_valid(target, slot);
    }
    return VARVE_OK;
}

static inline bool is_null_text(const struct cell *cell)
{
    return cell->kind == CELL_NULL ||
           (cell->kind == CELL_BARE && spelling_is_null(cell_text(cell)));
}

static varve_status convert_bytes(struct converter *converter, const struct target *target,
                                  varve_error *err)
{
    const struct cell *cells = column_cells(target->column);
    const size_t count = column_cell_count(target->column);
    const bool is_binary = target->reading->field->type.kind != TYPE_STRING;
    size_t total = 0;
    uint32_t *offsets;
    uint8_t *bytes;
    uint32_t used = 0;

    for (size_t i = 0; i < count; i++)
        total += cells[i].length;
    TRY(grow_offsets(target->vector, target->slots, &offsets, err));
    TRY(grow_bytes(target->vector, 0, total, &bytes, err));
    for (uint32_t slot = 0, next = 0; slot < target->slots; slot++) {
        const struct cell *cell = next < count && cells[next].slot == slot ? &cells[next++] : NULL;

        if (cell && !is_null_text(cell)) {
            size_t length = cell->length;

            if (!is_binary)
                memcpy(bytes + used, cell->data, length);
            else if (!scalar_decode_bytes(cell, bytes + used, &length))
                TRY(refuse_cell(converter, target, cell, SCALAR_BAD_BYTES, err));
            used += (uint32_t)length;
            set_valid(target, slot);
        }
        offsets[slot + 1] = used;
    }
    target->vector->values.length = used;
    return VARVE_OK;
}

/* A string of a JSON or line protocol input is a string; any other cell spells JSON. */
static varve_status encode_cell(const struct cell *cell, struct buf *variant, varve_error *err)
{
    struct buf json = {0};

    if (cell->kind != CELL_QUOTED && cell->kind != CELL_STRING && cell->kind != CELL_TAG)
        return variant_from_json(cell_text(cell), variant, err);
    json_put_slice(&(struct json_writer){.out = &json}, cell_text(cell));

    varve_status rc = buf_check(&json, err);
    if (rc == VARVE_OK)
        rc = variant_from_json(buf_slice(&json), variant, err);
    buf_reset(&json);
    return rc;
}

static varve_status convert_variants(struct converter *converter, const struct target *target,
                                     varve_error *err)
{
    const struct cell *cells = column_cells(target->column);
    struct vector *out = target->vector;
    struct buf variant = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < column_cell_count(target->column); i++) {
        varve_error why;

        if (is_null_text(&cells[i]))
            continue;
        buf_clear(&variant);
        rc = encode_cell(&cells[i], &variant, &why);
        if (rc == VARVE_INVALID) {
            TRY_DONE(refuse_cell(converter, target, &cells[i], why.message, err));
            continue;
        }
        TRY_DONE(rc == VARVE_OK ? rc : error_copy(err, &why));
        TRY_DONE(vector_append_nulls(out, cells[i].slot - out->length, err));
        TRY_DONE(vector_append_value(out, &(struct value){.bytes = buf_slice(&variant)}, 1, err));
        set_valid(target, cells[i].slot);
    }
    rc = vector_append_nulls(out, target->slots - out->length, err);
done:
    buf_reset(&variant);
    return rc;
}

/* Entry 0 of the dictionary is the null, if there is one; `distinct` numbers the others. */
static varve_status fill_dictionary(const struct target *target, struct intern *distinct,
                                    varve_error *err)
{
    const struct cell *cells = column_cells(target->column);
    const size_t count = column_cell_count(target->column);
    struct vector *vector = target->vector;
    bool has_null = count < target->slots;
    struct slice previous = {0};
    uint32_t id = 0;

    for (size_t i = 0; i < count && !has_null; i++)
        has_null = is_null_text(&cells[i]);
    TRY(buf_resize(&vector->values, target->slots * sizeof id, err));
    if (has_null) {
        memset(vector->values.data, 0, vector->values.length);
        TRY(vector_append_nulls(vector->children, 1, err));
    }
    for (size_t i = 0; i < count; i++) {
        const struct slice text = cell_text(&cells[i]);

        if (has_null && is_null_text(&cells[i]))
            continue;
        if (!previous.data || !slice_equal_short(previous, text))
            TRY(intern_add(distinct, text, &id, err));
        previous = text;
        VECTOR_DATA(uint32_t, vector)[cells[i].slot] = id + has_null;
        set_valid(target, cells[i].slot);
    }
    for (id = 0; id < distinct->count; id++)
        TRY(vector_append_value(vector->children,
                                &(struct value){.bytes = intern_key(distinct, id)}, 1, err));
    vector->length = target->slots;
    return VARVE_OK;
}

static varve_status convert_dictionary(const struct target *target, varve_error *err)
{
    struct intern distinct = {0};
    const varve_status rc = fill_dictionary(target, &distinct, err);

    intern_reset(&distinct);
    return rc;
}

/* Marks the slots whose cell is of `kind`, and refuses the other values. */
static varve_status accept_kind(struct converter *converter, const struct target *target,
                                enum cell_kind kind, const char *fault, varve_error *err)
{
    const struct cell *cells = column_cells(target->column);

    for (size_t i = 0; i < column_cell_count(target->column); i++) {
        if (cells[i].kind == kind)
            set_valid(target, cells[i].slot);
        else if (cells[i].kind == CELL_BARE)
            TRY(refuse_cell(converter, target, &cells[i],
                            "is CSV, which cannot fill a nested column; use JSON or Parquet", err));
        else if (cells[i].kind != CELL_NULL)
            TRY(refuse_cell(converter, target, &cells[i], fault, err));
    }
    return VARVE_OK;
}

static varve_status convert_column(struct converter *converter, struct target *target,
                                   varve_error *err);

/* For a field that has no column in this sheet. */
static const struct cell_column no_cells;

/* `parent` has the same slots, and is null where no value is needed. It may be `target` itself. */
static varve_status require_values(struct converter *converter, const struct target *target,
                                   const struct target *parent, varve_error *err)
{
    for (uint32_t slot = 0; !target->reading->may_be_null && slot < target->slots; slot++) {
        char reason[VARVE_ERROR_MESSAGE_SIZE];

        if (bit_get(target->validity, slot) ||
            (parent != target && !bit_get(parent->validity, slot)))
            continue;
        (void)snprintf(reason, sizeof reason, "column '%s' has no value, and needs one",
                       target->reading->field->name);
        TRY(mark_bad(converter, column_row_of(parent->column, slot), reason, err));
    }
    return VARVE_OK;
}

static varve_status convert_members(struct converter *converter, const struct target *target,
                                    varve_error *err)
{
    const struct reading *reading = target->reading;

    for (size_t i = 0; i < reading->field->type.field_count; i++) {
        struct target member = {&no_cells, &reading->children[i], &target->vector->children[i],
                                target->slots};
        uint32_t id;

        if (member.reading->source.data &&
            intern_find(&target->column->names, member.reading->source, &id))
            member.column = target->column->members[id];
        TRY(convert_column(converter, &member, err));
        TRY(require_values(converter, &member, target, err));
    }
    return VARVE_OK;
}

static varve_status convert_list(struct converter *converter, const struct target *target,
                                 varve_error *err)
{
    const struct cell_column *column = target->column;
    const uint32_t *owners = (const uint32_t *)column->owners.data;
    struct target element = {column->element ? column->element : &no_cells,
                             target->reading->children, target->vector->children,
                             column_element_count(column)};
    uint32_t *offsets;

    TRY(accept_kind(converter, target, CELL_ARRAY, "is not a JSON array", err));
    TRY(grow_offsets(target->vector, target->slots, &offsets, err));
    for (uint32_t slot = 0, used = 0; slot < target->slots; slot++) {
        while (used < element.slots && owners[used] == slot)
            used++;
        offsets[slot + 1] = used;
    }
    return convert_column(converter, &element, err);
}

/* The members of a column's objects, laid out like the elements of two arrays. */
struct entries {
    struct cell_column keys;
    struct cell_column values;
    struct cell_column owners[2]; /* Through these, each entry leads to its row. */
};

static void link_elements(struct cell_column *elements, const struct cell *cells, size_t count,
                          struct cell_column *arrays, const uint32_t *owners)
{
    *elements =
        (struct cell_column){.cells = buf_borrow(cells, count * sizeof *cells), .parent = arrays};
    *arrays = (struct cell_column){.element = elements,
                                   .owners = buf_borrow(owners, count * sizeof *owners)};
}

/* `offsets` has a place for each of the slots, and one more. */
static varve_status gather_entries(struct arena *arena, const struct target *target,
                                   uint32_t *offsets, struct entries *out, varve_error *err)
{
    const struct cell_column *column = target->column;
    struct cell *keys;
    struct cell *values;
    uint32_t *owners;
    uint32_t *filled;

    memset(offsets, 0, (target->slots + 1) * sizeof *offsets);
    for (uint32_t id = 0; id < column->names.count; id++) {
        for (size_t i = 0; i < column_cell_count(column->members[id]); i++)
            offsets[column_cells(column->members[id])[i].slot + 1]++;
    }
    for (uint32_t slot = 0; slot < target->slots; slot++)
        offsets[slot + 1] += offsets[slot];

    const size_t count = offsets[target->slots];
    TRY(ARENA_NEW(arena, keys, count, err));
    TRY(ARENA_NEW(arena, values, count, err));
    TRY(ARENA_NEW(arena, owners, count, err));
    TRY(ARENA_NEW(arena, filled, target->slots, err));
    for (uint32_t id = 0; id < column->names.count; id++) {
        const struct slice name = intern_key(&column->names, id);

        for (size_t i = 0; i < column_cell_count(column->members[id]); i++) {
            const struct cell cell = column_cells(column->members[id])[i];
            const uint32_t entry = offsets[cell.slot] + filled[cell.slot]++;

            keys[entry] = (struct cell){name.data, (uint32_t)name.length, CELL_QUOTED, entry};
            values[entry] = (struct cell){cell.data, cell.length, cell.kind, entry};
            owners[entry] = column_row_of(column, cell.slot);
        }
    }
    link_elements(&out->keys, keys, count, &out->owners[0], owners);
    link_elements(&out->values, values, count, &out->owners[1], owners);
    return VARVE_OK;
}

/* The parser lets no name repeat, but names that differ may be one number, as 1 and 01 are. */
static varve_status refuse_equal_keys(struct converter *converter, const struct target *keys,
                                      const uint32_t *offsets, uint32_t maps, varve_error *err)
{
    const struct type *type = keys->vector->type;
    const size_t width = type_is_bytes(type) ? 0 : type_width(type);
    struct intern seen = {0};
    varve_status rc = VARVE_OK;

    for (uint32_t map = 0; width && map < maps; map++) {
        intern_clear(&seen);
        for (uint32_t entry = offsets[map]; entry < offsets[map + 1]; entry++) {
            const struct slice key = slice_of(keys->vector->values.data + entry * width, width);
            const uint32_t count = seen.count;
            uint32_t id;

            TRY_DONE(intern_add(&seen, key, &id, err));
            if (id < count)
                TRY_DONE(refuse_cell(converter, keys, &column_cells(keys->column)[entry],
                                     "is in its map twice", err));
        }
    }
done:
    intern_reset(&seen);
    return rc;
}

static varve_status convert_map(struct converter *converter, const struct target *target,
                                varve_error *err)
{
    const struct reading *readings = target->reading->children;
    struct vector *children = target->vector->children;
    struct entries entries;
    uint32_t *offsets;

    TRY(grow_offsets(target->vector, target->slots, &offsets, err));
    if (type_is_nested(&readings[0].field->type) || type_is_nested(&readings[1].field->type)) {
        memset(offsets, 0, (target->slots + 1) * sizeof *offsets);
        return accept_kind(converter, target, CELL_NULL,
                           "cannot be read as a map of nested values; use Parquet", err);
    }
    TRY(accept_kind(converter, target, CELL_OBJECT, "is not a JSON object", err));
    TRY(gather_entries(&converter->sheets->arena, target, offsets, &entries, err));

    struct target keys = {&entries.keys, &readings[0], &children[0], offsets[target->slots]};
    struct target values = {&entries.values, &readings[1], &children[1], keys.slots};
    TRY(convert_column(converter, &keys, err));
    TRY(convert_column(converter, &values, err));
    TRY(require_values(converter, &keys, &keys, err));
    TRY(refuse_equal_keys(converter, &keys, offsets, target->slots, err));
    return require_values(converter, &values, &values, err);
}

static varve_status convert_column(struct converter *converter, struct target *target,
                                   varve_error *err)
{
    const struct type *type = &target->reading->field->type;

    TRY(ARENA_NEW(&converter->sheets->arena, target->validity, bitmap_bytes(target->slots) + 8,
                  err));
    if (!target->slots)
        return VARVE_OK;
    if (target->vector->layout == VECTOR_DICTIONARY)
        return convert_dictionary(target, err);
    if (type->flavor == FLAVOR_VARIANT)
        return convert_variants(converter, target, err);
    if (type->kind == TYPE_MAP) {
        TRY(convert_map(converter, target, err));
    } else if (type->kind == TYPE_STRUCT) {
        TRY(accept_kind(converter, target, CELL_OBJECT, "is not a JSON object", err));
        TRY(convert_members(converter, target, err));
    } else if (type->kind == TYPE_LIST) {
        TRY(convert_list(converter, target, err));
    } else {
        TRY(type_is_bytes(type) ? convert_bytes(converter, target, err)
                                : convert_fixed(converter, target, err));
    }
    return vector_extend(target->vector, target->validity, 0, target->slots, err);
}

/* Keeps the memory of the columns that the batch's last user left in place. */
static varve_status prepare_batch(const struct reading *row, struct vector *batch, varve_error *err)
{
    const struct type *schema = &row->field->type;

    if (batch->type != schema) {
        vector_reset(batch);
        TRY(vector_init(batch, schema, VECTOR_FLAT, err));
    }
    batch->length = 0;
    for (size_t i = 0; i < schema->field_count; i++) {
        const enum vector_layout layout =
            row->children[i].as_dictionary ? VECTOR_DICTIONARY : VECTOR_FLAT;
        const struct type *type = &schema->fields[i].type;
        struct vector *column = &batch->children[i];

        if (column->type == type && column->layout == layout && !type_is_nested(type)) {
            vector_clear(column);
        } else {
            vector_reset(column);
            TRY(vector_init(column, type, layout, err));
        }
    }
    return VARVE_OK;
}

static varve_status drop_bad_rows(struct converter *converter, struct vector *batch,
                                  varve_error *err)
{
    struct vector kept = {0};
    uint32_t *rows;
    size_t count = 0;
    varve_status rc;

    TRY(ARENA_NEW(&converter->sheets->arena, rows, batch->length, err));
    for (uint32_t row = 0; row < batch->length; row++) {
        if (!converter->is_bad[row])
            rows[count++] = row;
    }
    TRY_DONE(vector_init(&kept, batch->type, VECTOR_FLAT, err));
    if (count)
        TRY_DONE(vector_append_rows(&kept, batch, rows, count, err));
    vector_reset(batch);
    *batch = kept;
    return VARVE_OK;

done:
    vector_reset(&kept);
    return rc;
}

static varve_status prepare_flags(struct converter *converter, uint32_t rows, varve_error *err)
{
    struct arena *arena = &converter->sheets->arena;
    const size_t columns = converter->row->field->type.field_count;

    TRY(ARENA_NEW(arena, converter->times->is_repeated, columns, err));
    for (size_t i = 0; i < columns; i++) {
        if (converter->row->children[i].is_placed_by_rows)
            TRY(ARENA_NEW(arena, converter->times->is_repeated[i], rows, err));
    }
    return VARVE_OK;
}

static void drop_bad_flags(struct converter *converter, uint32_t rows)
{
    for (size_t i = 0; i < converter->row->field->type.field_count; i++) {
        bool *flags = converter->times->is_repeated[i];

        for (uint32_t row = 0, kept = 0; flags && row < rows; row++) {
            flags[kept] = flags[row];
            kept += !converter->is_bad[row];
        }
    }
}

varve_status convert_sheet(struct sheets *sheets, const struct sheet *sheet,
                           const struct reading *row, const struct text_options *options,
                           struct vector *batch, struct wall_times *times, varve_error *err)
{
    struct converter converter = {sheets, sheet, options, times, row};
    struct target all = {&sheet->root, row, batch, sheet_row_count(sheet)};

    TRY(prepare_batch(row, batch, err));
    TRY(ARENA_NEW(&sheets->arena, converter.is_bad, all.slots, err));
    if (options->zone)
        TRY(prepare_flags(&converter, all.slots, err));
    TRY(ARENA_NEW(&sheets->arena, all.validity, bitmap_bytes(all.slots), err));
    memset(all.validity, 0xFF, bitmap_bytes(all.slots));
    TRY(convert_members(&converter, &all, err));
    batch->length = all.slots;
    if (times->counts.repeated && converter.bad_count)
        drop_bad_flags(&converter, all.slots);
    return converter.bad_count ? drop_bad_rows(&converter, batch, err) : VARVE_OK;
}

#include "stream/design.h"

#include <stdlib.h>

#include "base/mem.h"
#include "text/infer/infer.h"
#include "text/names.h"
#include "text/time/choice.h"

/* How many settings a design may add to the user's. */
#define MOST_ADDED_SETTINGS 3

#define DEEPEST_NESTING 16
#define LONGEST_NAME_BYTES 255
#define LARGEST_EXACT_DOUBLE (INT64_C(1) << 53)

struct designer {
    const struct binding *binding;
    const struct type *existing;
    struct design *design;
    const varve_contract *contract; /* NULL for a new table. */
    struct intern names;            /* Of the new columns. */
    const char *time_column;

    struct survey survey;
    struct notes notes;
};

static const struct type no_columns = {.kind = TYPE_STRUCT};

void design_reset(struct design *design)
{
    arena_reset(&design->arena);
    *design = (struct design){0};
}

static void designer_reset(struct designer *designer)
{
    intern_reset(&designer->names);
    survey_reset(&designer->survey);
    notes_reset(&designer->notes);
}

/* Takes the next item off a list that is joined by commas. */
static bool take_item(const char **list, struct slice *item)
{
    if (!*list || !**list)
        return false;

    const size_t length = strcspn(*list, ",");
    *item = ascii_trim(slice_of(*list, length));
    *list += length + ((*list)[length] == ',');
    return true;
}

static bool setting_lists(const struct designer *designer, const char *setting, struct slice name)
{
    const char *list = pairs_get(designer->binding->table_settings, setting);
    struct slice item;

    while (take_item(&list, &item)) {
        if (slice_equal(item, name))
            return true;
    }
    return false;
}

static bool is_derived(struct slice name, const char *column, const char *suffix)
{
    const size_t length = column ? strlen(column) : 0;

    return column && slice_starts_with(name, slice_of(column, length)) &&
           ascii_is_word(slice_of(name.data + length, name.length - length), suffix);
}

/* Iceberg does not let a column share the name of a partition field. */
static bool may_name_partition(const varve_contract *contract, struct slice name)
{
    static const char *const chunks[] = {"_hour", "_day", "_month", "_year"};
    const char *const *key;

    for (size_t i = 0; i < COUNT_OF(chunks); i++) {
        if (is_derived(name, varve_contract_time_column(contract), chunks[i]))
            return true;
    }
    return varve_contract_series_key(contract, &key) && is_derived(name, key[0], "_bucket");
}

static bool is_taken(const struct designer *designer, struct slice name)
{
    for (size_t i = 0; i < designer->existing->field_count; i++) {
        if (ascii_is_word(name, designer->existing->fields[i].name))
            return true;
    }
    for (uint32_t i = 0; i < designer->names.count; i++) {
        if (ascii_equal_fold(name, intern_key(&designer->names, i)))
            return true;
    }
    return layout_name_is_reserved(name) ||
           (designer->contract && may_name_partition(designer->contract, name));
}

static bool is_usable(struct slice name)
{
    return name.length && name.length <= LONGEST_NAME_BYTES &&
           !memchr(name.data, '\0', name.length);
}

/* Passes over a name that no column can have. */
static varve_status want(struct designer *designer, struct slice name, varve_error *err)
{
    uint32_t id;

    if (!is_usable(name) ||
        designer->existing->field_count + designer->names.count >= DESIGN_MOST_COLUMNS ||
        is_taken(designer, name))
        return VARVE_OK;
    return intern_add(&designer->names, name, &id, err);
}

static varve_status want_fields(struct designer *designer, varve_error *err)
{
    const struct pairs fields = designer->binding->fields;

    for (size_t i = 0; i < fields.count; i++)
        TRY(want(designer, slice_of_text(fields.items[i].name), err));
    return VARVE_OK;
}

/* In line protocol they are tags. */
static varve_status want_topic(struct designer *designer, varve_error *err)
{
    const struct topic_columns columns = designer->binding->topic_columns;

    for (size_t i = 0; i < columns.count && !designer->binding->is_line_protocol; i++)
        TRY(want(designer, slice_of_text(columns.items[i].name), err));
    return VARVE_OK;
}

static varve_status want_contract(struct designer *designer, varve_error *err)
{
    static const char *const lists[] = {"series-key", "dedup-key", "other-times"};

    if (designer->time_column)
        TRY(want(designer, slice_of_text(designer->time_column), err));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *list = pairs_get(designer->binding->table_settings, lists[i]);
        struct slice item;

        while (take_item(&list, &item)) {
            if (!ascii_is_word(item, "none"))
                TRY(want(designer, item, err));
        }
    }
    return VARVE_OK;
}

bool design_is_tag(const struct cell_column *root, uint32_t member)
{
    const struct cell_column *column = root->members[member];

    return column->cells.length && column_cells(column)->kind == CELL_TAG &&
           !slice_equal(intern_key(&root->names, member), slice_of_text(LINE_MEASUREMENT_COLUMN));
}

static int compare_slices(const void *a, const void *b)
{
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

static bool has_column(const struct designer *designer, struct slice name)
{
    for (size_t i = 0; i < designer->existing->field_count; i++) {
        if (slice_equal(name, slice_of_text(designer->existing->fields[i].name)))
            return true;
    }
    return intern_find(&designer->names, name, NULL);
}

static varve_status list_tag(struct designer *designer, struct slice name, varve_error *err)
{
    struct name_list *tags = &designer->design->tags;
    uint32_t id;

    TRY(intern_add(&designer->names, name, &id, err));
    tags->names[tags->count] = arena_copy(&designer->design->arena, name.data, name.length);
    return tags->names[tags->count++] ? VARVE_OK : error_no_memory(err);
}

/* Lists the tags without a column by name, and then the overflow column if one of them can get
 * none.
 */
static varve_status want_tags(struct designer *designer, const struct cell_column *root,
                              varve_error *err)
{
    const struct slice overflow = slice_of_text(LINE_OVERFLOW_COLUMN);
    struct design *design = designer->design;
    bool overflows = false;
    struct slice *tags;
    size_t count = 0;

    if (has_column(designer, overflow))
        return VARVE_OK;
    TRY(ARENA_NEW(&design->arena, tags, root->names.count, err));
    TRY(ARENA_NEW(&design->arena, design->tags.names, root->names.count + 1, err));
    for (uint32_t i = 0; i < root->names.count; i++) {
        if (design_is_tag(root, i) && !has_column(designer, intern_key(&root->names, i)))
            tags[count++] = intern_key(&root->names, i);
    }
    qsort(tags, count, sizeof *tags, compare_slices);
    for (const struct slice *tag = tags; tag < tags + count; tag++) {
        if (is_usable(*tag) && !memchr(tag->data, ',', tag->length) &&
            slice_equal(*tag, ascii_trim(*tag)) && !ascii_is_word(*tag, "none") &&
            !is_taken(designer, *tag) &&
            designer->existing->field_count + designer->names.count < DESIGN_MOST_COLUMNS / 2)
            TRY(list_tag(designer, *tag, err));
        else
            overflows = true;
    }
    return overflows ? list_tag(designer, overflow, err) : VARVE_OK;
}

static varve_status want_members(struct designer *designer, const struct cell_column *root,
                                 varve_error *err)
{
    const struct binding *binding = designer->binding;

    for (uint32_t i = 0; i < root->names.count; i++) {
        const struct slice name = intern_key(&root->names, i);

        if (column_has_values(root->members[i]) && !design_is_tag(root, i) &&
            (designer->contract || !slice_equal(name, slice_of_text(LINE_MEASUREMENT_COLUMN))) &&
            !(binding->is_line_protocol && slice_equal(name, slice_of_text(LINE_TIME_COLUMN))))
            TRY(want(designer, name, err));
    }
    return VARVE_OK;
}

/* What the messages hold for the wanted columns. Those without values have no member there. */
static varve_status survey(struct designer *designer, struct parsed *parsed,
                           const struct evidence **out, varve_error *err)
{
    struct sheet *whole = parsed->sheet;
    struct sheet view;

    TRY(parsed_project(parsed, designer->binding, &designer->names, designer->time_column, &view,
                       err));
    parsed->sheets.items[0] = &view;

    const varve_status rc = survey_add_sheets(&designer->survey, &parsed->sheets, "the messages",
                                              &designer->binding->text, err);
    parsed->sheets.items[0] = whole;
    if (rc == VARVE_OK)
        *out = designer->survey.root.members[0];
    return rc;
}

static enum type_kind time_kind(const struct designer *designer, const struct evidence *column)
{
    const struct text_options *options = &designer->binding->text;
    const struct epoch_unit *likely = column ? time_likely_unit(column->tally.largest) : NULL;
    struct reading reading = {.epoch_unit_ns = options->epoch_unit_ns};

    if (!reading.epoch_unit_ns && likely)
        reading.epoch_unit_ns = likely->ns;
    return column && !options->truncate_times && time_has_nanoseconds(column, &reading)
               ? TYPE_TIMESTAMPTZ_NS
               : TYPE_TIMESTAMPTZ;
}

static size_t count_fields(const struct type *type)
{
    size_t count = type->field_count;

    for (size_t i = 0; i < type->field_count; i++)
        count += count_fields(&type->fields[i].type);
    return count;
}

static bool names_make_fields(const struct intern *names)
{
    for (uint32_t i = 0; i < names->count; i++) {
        const struct slice name = intern_key(names, i);

        if (!is_usable(name) || !slice_equal(name, ascii_trim(name)))
            return false;
        for (uint32_t j = 0; j < i; j++) {
            if (ascii_equal_fold(name, intern_key(names, j)))
                return false;
        }
    }
    return true;
}

/* Whether its objects and arrays can be nested fields, of which `*used` counts those in the table.
 */
static bool can_nest(const struct evidence *column, unsigned depth, size_t *used)
{
    const size_t fields = column->names.count + (column->element != NULL);

    *used += fields;
    if (fields && (depth == DEEPEST_NESTING || *used > DESIGN_MOST_COLUMNS ||
                   !names_make_fields(&column->names)))
        return false;
    for (uint32_t i = 0; i < column->names.count; i++) {
        if (!can_nest(column->members[i], depth + 1, used))
            return false;
    }
    return !column->element || can_nest(column->element, depth + 1, used);
}

/* JSON has one kind of number, and many senders write 20.0 as 20. It takes a rewrite to make a
 * column a double later, so it starts as one unless its values are too large for that. */
static void allow_fractions(const struct evidence *column, struct type *type)
{
    if (type->kind == TYPE_LONG && column->tally.largest <= LARGEST_EXACT_DOUBLE)
        type->kind = TYPE_DOUBLE;
    else if (type->kind == TYPE_LIST && column->element)
        allow_fractions(column->element, &type->fields[0].type);
    for (size_t i = 0; type->kind == TYPE_STRUCT && i < type->field_count; i++) {
        uint32_t id;

        if (intern_find(&column->names, slice_of_text(type->fields[i].name), &id))
            allow_fractions(column->members[id], &type->fields[i].type);
    }
}

static struct inference inference_of(struct designer *designer)
{
    return (struct inference){.arena = &designer->design->arena,
                              .notes = &designer->notes,
                              .options = &designer->binding->text,
                              .sheet = tally_empty(),
                              .is_line_protocol = designer->binding->is_line_protocol,
                              .is_sample = true};
}

static bool is_bare(const struct binding *binding, struct slice name)
{
    return (binding->is_bare_value || (binding->is_queue && !binding->is_line_protocol)) &&
           slice_equal(name, slice_of_text(VALUE_COLUMN));
}

/* `sheet` may be NULL. What cannot be nested stays JSON text. */
static varve_status give_types(struct designer *designer, const struct evidence *sheet,
                               varve_error *err)
{
    struct design *design = designer->design;
    const struct inference inference = inference_of(designer);

    design->columns = no_columns;
    TRY(ARENA_NEW(&design->arena, design->columns.fields, designer->names.count, err));
    for (uint32_t i = 0; i < designer->names.count; i++) {
        const struct slice name = intern_key(&designer->names, i);
        struct field *field = &design->columns.fields[design->columns.field_count++];
        const struct evidence *column = NULL;
        size_t used = count_fields(designer->existing) + count_fields(&design->columns);
        uint32_t id;

        *field = (struct field){.id = FIELD_ID_NONE, .type.kind = TYPE_STRING};
        field->name = arena_copy(&design->arena, name.data, name.length);
        if (!field->name)
            return error_no_memory(err);
        if (sheet && intern_find(&sheet->names, name, &id))
            column = sheet->members[id];
        if (designer->time_column && strcmp(field->name, designer->time_column) == 0)
            field->type.kind = time_kind(designer, column);
        else if (setting_lists(designer, "other-times", name))
            field->type.kind = TYPE_TIMESTAMPTZ;
        else if (column && can_nest(column, 0, &used))
            TRY(infer_type(&inference, column, field->name,
                           setting_lists(designer, "series-key", name), &field->type, err));
        if (column && !designer->binding->is_line_protocol &&
            !setting_lists(designer, "series-key", name) &&
            !setting_lists(designer, "dedup-key", name))
            allow_fractions(column, &field->type);

        /* One stray word among the first readings must not make text of them all. */
        if (column && field->type.kind == TYPE_STRING && is_bare(designer->binding, name) &&
            tally_count(&column->tally, SHAPES_NUMBER))
            field->type.kind = TYPE_DOUBLE;
    }
    return VARVE_OK;
}

static varve_status plan_columns(struct designer *designer, struct parsed *parsed, varve_error *err)
{
    const struct evidence *sheet;

    TRY(want_topic(designer, err));
    TRY(want_fields(designer, err));
    TRY(want_tags(designer, &parsed->sheet->root, err));
    if (designer->binding->adds_columns)
        TRY(want_members(designer, &parsed->sheet->root, err));
    if (!designer->names.count)
        return VARVE_OK;
    TRY(survey(designer, parsed, &sheet, err));
    TRY(give_types(designer, sheet, err));

    /* A field that has had no value yet has no type either. */
    struct type *columns = &designer->design->columns;
    size_t kept = 0;
    for (size_t i = 0; i < columns->field_count; i++) {
        uint32_t id;

        if (name_list_has(&designer->design->tags, columns->fields[i].name) ||
            (intern_find(&sheet->names, intern_key(&designer->names, (uint32_t)i), &id) &&
             tally_count(&sheet->members[id]->tally, SHAPES_VALUE)))
            columns->fields[kept++] = columns->fields[i];
    }
    columns->field_count = kept;
    return VARVE_OK;
}

varve_status design_columns(struct parsed *parsed, const struct binding *binding,
                            const struct layout *layout, struct design *out, varve_error *err)
{
    struct designer designer = {binding, &layout->schema, out, layout->contract};

    design_reset(out);

    const varve_status rc = plan_columns(&designer, parsed, err);
    designer_reset(&designer);
    return rc;
}

static varve_status plan_widening(struct designer *designer, struct parsed *parsed,
                                  const struct layout *layout, const struct reading *row,
                                  varve_error *err)
{
    const struct inference inference = inference_of(designer);
    const struct type *data = designer->existing;
    struct type *columns = &designer->design->columns;
    const struct evidence *sheet;
    uint32_t id;

    for (size_t i = 0; i < data->field_count; i++)
        TRY(intern_add(&designer->names, row->children[i].source, &id, err));
    TRY(survey(designer, parsed, &sheet, err));
    *columns = no_columns;
    TRY(ARENA_NEW(inference.arena, columns->fields, data->field_count, err));
    for (size_t i = 0; i < data->field_count; i++) {
        struct reading reading = row->children[i];
        struct field field = data->fields[i];
        bool grew = false;

        reading.is_key = layout_orders_by(layout, field.name);
        if (intern_find(&sheet->names, reading.source, &id))
            TRY(infer_widening(&inference, sheet->members[id], &reading, &field.type, &grew, err));
        if (grew)
            columns->fields[columns->field_count++] = field;
    }
    return VARVE_OK;
}

varve_status design_widening(struct parsed *parsed, const struct binding *binding,
                             const struct layout *layout, const struct reading *reading,
                             struct design *out, varve_error *err)
{
    struct designer designer = {binding, &layout->data, out, layout->contract,
                                .time_column = varve_contract_time_column(layout->contract)};

    design_reset(out);

    const varve_status rc = plan_widening(&designer, parsed, layout, reading, err);
    out->widens = true;
    designer_reset(&designer);
    return rc;
}

/* New tables. */

static void add_setting(struct design *design, const char *name, const char *value)
{
    design->settings[design->setting_count++] = (varve_property){name, value};
}

static varve_status begin_table(struct designer *designer, varve_error *err)
{
    const struct pairs given = designer->binding->table_settings;
    const char *time = pairs_get(given, "time-column");
    struct design *design = designer->design;

    design_reset(design);
    TRY(ARENA_NEW(&design->arena, design->settings, given.count + MOST_ADDED_SETTINGS, err));
    for (size_t i = 0; i < given.count; i++)
        add_setting(design, given.items[i].name, given.items[i].value);
    if (time && !ascii_is_word(slice_of_text(time), "none"))
        designer->time_column = time;
    if (!time && designer->binding->is_line_protocol) {
        designer->time_column = LINE_TIME_COLUMN;
        add_setting(design, "time-column", LINE_TIME_COLUMN);
    }
    return VARVE_OK;
}

static bool is_of_topic(const struct binding *binding, struct slice name)
{
    for (size_t i = 0; i < binding->topic_columns.count; i++) {
        if (slice_equal(name, slice_of_text(binding->topic_columns.items[i].name)))
            return true;
    }
    return false;
}

static varve_status add_arrival_time(struct designer *designer, varve_error *err)
{
    designer->time_column =
        is_taken(designer, slice_of_text(LINE_TIME_COLUMN)) ? "_arrival_ts" : LINE_TIME_COLUMN;
    add_setting(designer->design, "time-column", designer->time_column);
    return want(designer, slice_of_text(designer->time_column), err);
}

/* A device also reports when it booted, or for how long it has run. Its first message is no sample
 * by which to tell, and the time of arrival is never far out. */
static bool is_surely_time(const struct designer *designer, struct slice name,
                           const struct evidence *column)
{
    const struct text_options *options = &designer->binding->text;

    return options->epoch_unit_ns || options->time_pattern ||
           (names_is_time(name) && (!tally_is_mostly(&column->tally, SHAPES_NUMBER) ||
                                    time_likely_unit(column->tally.largest)));
}

/* With no column like a time, a log's table is plain. In any doubt, a queue's rows take their
 * arrival's. */
static varve_status choose_time(struct designer *designer, const struct evidence *sheet,
                                varve_error *err)
{
    int chosen = -1;
    const varve_status rc = time_choose_column(sheet, &chosen, err);

    if (chosen < 0 || is_bare(designer->binding, intern_key(&sheet->names, (uint32_t)chosen)) ||
        is_of_topic(designer->binding, intern_key(&sheet->names, (uint32_t)chosen)))
        return designer->binding->is_queue ? add_arrival_time(designer, err) : VARVE_OK;

    const struct slice name = intern_key(&sheet->names, (uint32_t)chosen);
    if (designer->binding->is_queue &&
        (rc != VARVE_OK || !is_surely_time(designer, name, sheet->members[chosen])))
        return add_arrival_time(designer, err);
    TRY(rc);
    designer->time_column = arena_copy(&designer->design->arena, name.data, name.length);
    add_setting(designer->design, "time-column", designer->time_column);
    return designer->time_column ? VARVE_OK : error_no_memory(err);
}

static bool names_dedup(struct pairs given)
{
    return pairs_get(given, "dedup") || pairs_get(given, "dedup-key") ||
           pairs_get(given, "dedup-rule");
}

/* As in an import: the key is the tags that the user put first, and then the others; and the fields
 * of one point may come apart. */
static varve_status key_points(struct designer *designer, const struct cell_column *root,
                               struct buf *key, varve_error *err)
{
    const struct pairs given = designer->binding->table_settings;
    const char *chosen = pairs_get(given, "series-key");
    const struct slice measurement = slice_of_text(LINE_MEASUREMENT_COLUMN);
    struct design *design = designer->design;

    if (!designer->binding->measurement && !setting_lists(designer, "series-key", measurement)) {
        TRY(want(designer, measurement, err));
        buf_put_text(key, LINE_MEASUREMENT_COLUMN ",");
    }
    if (chosen)
        buf_put_format(key, "%s,", chosen);
    TRY(want_tags(designer, root, err));
    for (size_t i = 0; i < design->tags.count; i++)
        buf_put_format(key, "%s,", design->tags.names[i]);
    TRY(buf_check(key, err));
    if (!designer->time_column)
        return VARVE_OK;
    if (!names_dedup(given))
        add_setting(design, "dedup", "merge");
    if (!key->length)
        return VARVE_OK;

    const char *text = arena_copy(&design->arena, key->data, key->length - 1);
    add_setting(design, "series-key", text);
    return text ? VARVE_OK : error_no_memory(err);
}

/* The topic sorts the rows. Nothing says that it tells them apart, so none is dropped for it. */
static varve_status key_topics(struct designer *designer, struct buf *key, varve_error *err)
{
    const struct pairs given = designer->binding->table_settings;
    const struct topic_columns columns = designer->binding->topic_columns;

    if (!columns.count || !designer->time_column || pairs_get(given, "series-key"))
        return VARVE_OK;
    for (size_t i = 0; i < columns.count; i++)
        buf_put_format(key, "%s,", columns.items[i].name);
    TRY(buf_check(key, err));
    if (!names_dedup(given))
        add_setting(designer->design, "dedup", "none");

    const char *text = arena_copy(&designer->design->arena, key->data, key->length - 1);
    add_setting(designer->design, "series-key", text);
    return text ? VARVE_OK : error_no_memory(err);
}

static varve_status plan_table(struct designer *designer, struct parsed *parsed, struct buf *key,
                               varve_error *err)
{
    const struct binding *binding = designer->binding;
    const struct evidence *sheet;

    TRY(begin_table(designer, err));
    TRY(want_topic(designer, err));
    TRY(want_fields(designer, err));
    if (binding->is_line_protocol) {
        TRY(want_contract(designer, err));
        TRY(key_points(designer, &parsed->sheet->root, key, err));
    }
    if (!binding->fields.count || binding->adds_columns)
        TRY(want_members(designer, &parsed->sheet->root, err));
    TRY(want_contract(designer, err));
    TRY(survey(designer, parsed, &sheet, err));
    if (!designer->time_column && !pairs_get(binding->table_settings, "time-column"))
        TRY(choose_time(designer, sheet, err));
    if (!binding->is_line_protocol)
        TRY(key_topics(designer, key, err));
    return give_types(designer, sheet, err);
}

varve_status design_table(struct parsed *parsed, const struct binding *binding, struct design *out,
                          varve_error *err)
{
    struct designer designer = {binding, &no_columns, out};
    struct buf key = {0};
    const varve_status rc = plan_table(&designer, parsed, &key, err);

    buf_reset(&key);
    designer_reset(&designer);
    return rc;
}

static varve_status plan_sketch(struct designer *designer, varve_error *err)
{
    TRY(begin_table(designer, err));
    if (!designer->time_column && !pairs_get(designer->binding->table_settings, "time-column")) {
        designer->time_column = "_time_to_be_chosen";
        add_setting(designer->design, "time-column", designer->time_column);
    }
    TRY(want_contract(designer, err));
    TRY(want(designer, slice_of_text("_value_to_come"), err));
    return give_types(designer, NULL, err);
}

varve_status design_sketch(const struct binding *binding, struct design *out, varve_error *err)
{
    struct designer designer = {binding, &no_columns, out};
    const varve_status rc = plan_sketch(&designer, err);

    designer_reset(&designer);
    return rc;
}

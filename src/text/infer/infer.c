#include "text/infer/infer.h"

#include "base/mem.h"
#include "base/number_text.h"
#include "text/names.h"
#include "text/time/choice.h"

#define SHAPES_POINT_STYLE (SHAPE_BIT(SHAPE_POINT) | SHAPE_BIT(SHAPE_COMMA_GROUPS))
#define SHAPES_COMMA_STYLE (SHAPE_BIT(SHAPE_COMMA) | SHAPE_BIT(SHAPE_POINT_GROUPS))
#define SHAPES_FULL_DATE (SHAPES_TIME & ~SHAPE_BIT(SHAPE_PERIOD))

/* `written` are the members' names, made unique but with their case kept. */
static void match_fields(const char *const *written, size_t count, const struct type *parent,
                         const struct name_list *lenient, bool *claimed, int *matches)
{
    for (size_t i = 0; i < count; i++) {
        matches[i] = type_find_name(parent, written[i]);
        if (matches[i] >= 0)
            claimed[matches[i]] = true;
    }
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < count; i++) {
            const struct slice name = slice_of_text(written[i]);

            if (matches[i] >= 0)
                continue;

            const int found = (round ? names_find_field : names_find_twin)(parent, name);
            if (found >= 0 && !claimed[found] &&
                (!round || !lenient || name_list_has(lenient, parent->fields[found].name))) {
                matches[i] = found;
                claimed[found] = true;
            }
        }
    }
}

/* The fields keep their names, and so does member `first`, if it is not negative. */
static varve_status name_new_fields(struct arena *arena, const struct type *parent, size_t count,
                                    int first, struct placement *placement, varve_error *err)
{
    struct slice *wanted;
    const char **unique;
    size_t used = 0;

    TRY(ARENA_NEW(arena, wanted, parent->field_count + count, err));
    for (size_t i = 0; i < parent->field_count; i++)
        wanted[used++] = slice_of_text(parent->fields[i].name);
    if (first >= 0 && placement->matches[first] < 0)
        wanted[used++] = slice_of_text(placement->names[first]);

    size_t next = used;
    for (size_t i = 0; i < count; i++) {
        if (placement->matches[i] < 0 && (int)i != first)
            wanted[used++] = slice_of_text(placement->names[i]);
    }
    TRY(names_make_unique(arena, wanted, used, true, &unique, err));
    for (size_t i = 0; i < count; i++) {
        if (placement->matches[i] >= 0)
            placement->names[i] = parent->fields[placement->matches[i]].name;
        else if ((int)i != first)
            placement->names[i] = unique[next++];
    }
    return VARVE_OK;
}

varve_status infer_placement(struct arena *arena, const struct evidence *object,
                             const struct type *parent, const struct time_join *joined,
                             const struct name_list *lenient, struct placement *out,
                             varve_error *err)
{
    static const struct type no_fields = {.kind = TYPE_STRUCT};
    const size_t count = object->names.count;
    const int dates =
        joined && joined->dates ? names_find_key(&object->names, slice_of_text(joined->dates)) : -1;
    struct slice *written;
    bool *claimed;

    parent = parent ? parent : &no_fields;
    TRY(ARENA_NEW(arena, written, count, err));
    TRY(ARENA_NEW(arena, claimed, parent->field_count, err));
    TRY(ARENA_NEW(arena, out->matches, count, err));
    for (uint32_t i = 0; i < count; i++) {
        written[i] = (int)i == dates ? slice_of_text(joined->name) : intern_key(&object->names, i);
        if (dates >= 0 && (int)i != dates && slice_equal(written[i], slice_of_text(joined->name)))
            written[i] = slice_of_text(JOINED_TIME_COLUMN "_2");
    }
    TRY(names_make_unique(arena, written, count, false, &out->names, err));
    match_fields(out->names, count, parent, lenient, claimed, out->matches);
    return name_new_fields(arena, parent, count, dates, out, err);
}

static varve_status place_members(const struct inference *inference, const struct evidence *object,
                                  const struct type *parent, struct placement *out,
                                  varve_error *err)
{
    return infer_placement(inference->arena, object, parent, NULL,
                           inference->options->has_exact_names ? &(struct name_list){0} : NULL, out,
                           err);
}

/* Zero if nothing decides. 1.234.567 decides nothing: it may as well be an address. */
static char decided_mark(const struct inference *inference, const struct tally *column)
{
    const struct tally *voters[] = {column, &inference->sheet};

    if (inference->options->decimal_mark)
        return inference->options->decimal_mark;
    for (size_t i = 0; i < COUNT_OF(voters); i++) {
        const uint64_t points = tally_count(voters[i], SHAPES_POINT_STYLE);
        const uint64_t commas = voters[i]->counts[SHAPE_COMMA];

        if (points || commas)
            return commas > points ? ',' : '.';
    }
    return 0;
}

/* The styles in which `doubts` are written in the column, and none of `deciders` anywhere. */
static uint64_t undecided_styles(const struct inference *inference, const struct tally *column,
                                 enum shape doubts, unsigned deciders)
{
    uint64_t styles = column->styles[doubts];

    for (unsigned i = 0; i < SHAPE_COUNT; i++) {
        if (deciders & SHAPE_BIT(i))
            styles &= ~(column->styles[i] | inference->sheet.styles[i]);
    }
    return styles;
}

/* A mark that one file shows says nothing of a file with another delimiter. */
static varve_status check_mark(const struct inference *inference, const struct evidence *column,
                               const struct reading *reading, varve_error *err)
{
    const bool by_comma = reading->decimal_mark == ',';
    const unsigned deciders = by_comma ? SHAPE_BIT(SHAPE_COMMA) : SHAPES_POINT_STYLE;

    for (enum shape shape = SHAPE_POINT_OR_GROUP; shape <= SHAPE_COMMA_OR_GROUP; shape++) {
        uint64_t styles = undecided_styles(inference, &column->tally, shape, deciders);

        if (shape == SHAPE_POINT_OR_GROUP && !by_comma)
            styles &= STYLE_SEMICOLONS;
        if (styles)
            return error_set(err, VARVE_INVALID,
                             "column '%s': values such as '%s' may be fractions or numbers of "
                             "thousands, and only files with another delimiter show a decimal "
                             "mark; import the files separately, or give --decimal",
                             reading->field->name, column->examples[shape]->text);
    }
    return VARVE_OK;
}

static varve_status read_numbers(const struct inference *inference, const struct evidence *column,
                                 struct reading *reading, varve_error *err)
{
    const uint64_t *counts = column->tally.counts;
    const char *name = reading->field->name;
    const struct example *doubt = column->examples[SHAPE_COMMA_OR_GROUP];

    reading->decimal_mark = decided_mark(inference, &column->tally);
    if (reading->decimal_mark && !inference->options->decimal_mark)
        TRY(check_mark(inference, column, reading, err));
    if (reading->decimal_mark == ',' && !inference->options->decimal_mark)
        return notes_add(inference->notes, err, "Numbers are read with a decimal comma.");
    if (reading->decimal_mark)
        return VARVE_OK;

    /* 1.234 is a fraction, unless it stands between semicolons and among whole numbers. */
    if (counts[SHAPE_POINT_OR_GROUP])
        reading->decimal_mark = '.';
    if (!doubt && inference->has_semicolons && counts[SHAPE_POINT_OR_GROUP]) {
        if (!counts[SHAPE_INTEGER] && !counts[SHAPE_POINT_GROUPS])
            return notes_add(inference->notes, err,
                             "The point in column '%s' is read as a decimal point; --decimal ',' "
                             "reads it as a thousands separator.",
                             name);
        doubt = column->examples[SHAPE_POINT_OR_GROUP];
    }
    if (!doubt)
        return VARVE_OK;
    return error_set(
        err, VARVE_INVALID,
        "%s: column '%s': '%s' may be a fraction or a number of thousands, and no other "
        "value decides; give the decimal mark with --decimal '.' or --decimal ','",
        doubt->place, name, doubt->text);
}

static enum day_order order_by_vote(const struct tally *tally)
{
    const uint64_t days = tally->counts[SHAPE_DAY_FIRST];
    const uint64_t months = tally->counts[SHAPE_MONTH_FIRST];

    if (!days && !months)
        return ORDER_UNKNOWN;
    return days >= months ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST;
}

static varve_status read_day_order(const struct inference *inference, const struct evidence *column,
                                   struct reading *reading, varve_error *err)
{
    const struct tally *sheet = &inference->sheet;
    const struct example *doubt = column->examples[SHAPE_EITHER_FIRST];

    reading->day_order = inference->options->day_order;
    if (reading->day_order)
        return VARVE_OK;
    reading->day_order = order_by_vote(&column->tally);
    if (!reading->day_order && doubt &&
        !(sheet->counts[SHAPE_DAY_FIRST] && sheet->counts[SHAPE_MONTH_FIRST]))
        reading->day_order = order_by_vote(sheet);

    const enum shape decider =
        reading->day_order == ORDER_DAY_FIRST ? SHAPE_DAY_FIRST : SHAPE_MONTH_FIRST;
    if (reading->day_order &&
        undecided_styles(inference, &column->tally, SHAPE_EITHER_FIRST, SHAPE_BIT(decider)))
        return error_set(err, VARVE_INVALID,
                         "column '%s': dates such as '%s' may have the day or the month first, and "
                         "only dates that are written otherwise show an order; import the files "
                         "separately, or give --time-format dmy or --time-format mdy",
                         reading->field->name, doubt->text);
    if (reading->day_order)
        return notes_add(inference->notes, err, "Column '%s' is read with the %s first.",
                         reading->field->name,
                         reading->day_order == ORDER_DAY_FIRST ? "day" : "month");
    if (!doubt)
        return VARVE_OK;
    return error_set(
        err, VARVE_INVALID,
        "%s: column '%s': '%s' may have the day or the month first, and no other value "
        "decides; give --time-format dmy or --time-format mdy",
        doubt->place, reading->field->name, doubt->text);
}

/* Whether UTC is a word of the name, with no offset after it. */
static bool names_utc(struct slice name)
{
    for (size_t at = 0; at + 3 <= name.length; at++) {
        const struct slice word = slice_of(name.data + at, 3);
        const struct slice rest = ascii_trim(slice_of(word.data + 3, name.length - at - 3));
        struct cursor in = cursor_of(rest);
        int32_t offset = 0;

        if (!ascii_is_word(word, "utc") && !ascii_is_word(word, "gmt"))
            continue;
        if ((at && ascii_is_letter(word.data[-1]) && word.data[0] >= 'a') ||
            (at + 3 < name.length && word.data[3] >= 'a' && word.data[3] <= 'z'))
            continue;
        moment_take_offset(&in, &offset);
        return !offset && cursor_peek(&in) != '/';
    }
    return false;
}

static varve_status read_times(const struct inference *inference, const struct evidence *column,
                               bool is_time_column, struct reading *reading, varve_error *err)
{
    const struct text_options *options = inference->options;

    reading->time_pattern = options->time_pattern;
    reading->epoch_unit_ns = options->epoch_unit_ns;
    reading->decimal_mark = decided_mark(inference, &column->tally);
    TRY(read_day_order(inference, column, reading, err));
    TRY(time_read_numbers(column, inference->is_line_protocol, options->now_us, reading,
                          inference->notes, err));
    if (is_time_column && column->tally.clocks_on_day_zero && column->tally.leaves_midnight &&
        tally_count(&column->tally, SHAPES_TIME) == column->tally.clocks_on_day_zero)
        return error_set(err, VARVE_INVALID,
                         "column '%s' has times of day on a spreadsheet's day zero in 1899; give "
                         "--time-column DATE,TIME to join them to their dates",
                         reading->field->name);
    reading->has_periods =
        tally_has_periods(&column->tally) || (is_time_column && options->has_periods);
    if (reading->has_periods)
        TRY(notes_add(inference->notes, err,
                      "Column '%s' holds periods, and is read as their starts.",
                      reading->field->name));
    reading->is_utc = options->zone && names_utc(reading->source);
    if (reading->is_utc && column->tally.lacks_offset)
        TRY(notes_add(inference->notes, err, "Column '%s' is read as UTC, as its name says.",
                      reading->field->name));
    if (!is_time_column || options->zone || !(column->tally.lacks_offset || reading->has_periods) ||
        !column->tally.has_time_of_day)
        return VARVE_OK;
    return notes_add(inference->notes, err,
                     "Times without an offset are read as UTC; --timezone names another zone.");
}

static varve_status read_members(const struct inference *inference, const struct evidence *column,
                                 struct reading *reading, varve_error *err)
{
    const struct type *type = &reading->field->type;
    struct placement place;

    TRY(place_members(inference, column, type, &place, err));
    for (uint32_t i = 0; i < column->names.count; i++) {
        const struct evidence *member = column->members[i];
        const struct example *example = evidence_example(member, SHAPES_VALUE);

        if (place.matches[i] >= 0) {
            struct reading *child = &reading->children[place.matches[i]];

            child->source = intern_key(&column->names, i);
            TRY(infer_reading(inference, member, &type->fields[place.matches[i]], false, child,
                              err));
        } else if (example) {
            return error_set(err, VARVE_INVALID,
                             "%s: column '%s' has no field '%s' (--add-columns adds it)",
                             example->place, reading->field->name, place.names[i]);
        }
    }
    return VARVE_OK;
}

varve_status infer_reading(const struct inference *inference, const struct evidence *column,
                           const struct field *field, bool is_time_column, struct reading *out,
                           varve_error *err)
{
    const struct type *type = &field->type;

    *out = (struct reading){.source = out->source,
                            .field = field,
                            .is_time_column = is_time_column,
                            .may_be_null = !field->required};
    TRY(ARENA_NEW(inference->arena, out->children, type->field_count, err));
    for (size_t i = 0; i < type->field_count; i++) {
        const struct evidence *element = column && type->kind == TYPE_LIST ? column->element : NULL;

        TRY(infer_reading(inference, element, &type->fields[i], false, &out->children[i], err));
    }
    if (!column)
        return VARVE_OK;
    if (type->kind == TYPE_STRUCT)
        return read_members(inference, column, out, err);
    if (type->kind == TYPE_DATE || type_is_timestamp(type))
        return read_times(inference, column, is_time_column, out, err);
    if (type->kind >= TYPE_INT && type->kind <= TYPE_DECIMAL)
        return read_numbers(inference, column, out, err);
    return VARVE_OK;
}

static varve_status infer_struct(const struct inference *inference, const struct evidence *column,
                                 struct type *out, varve_error *err)
{
    struct placement place;

    *out = (struct type){.kind = TYPE_STRUCT, .field_count = column->names.count};
    TRY(ARENA_NEW(inference->arena, out->fields, out->field_count, err));
    TRY(infer_placement(inference->arena, column, NULL, NULL, NULL, &place, err));
    for (size_t i = 0; i < out->field_count; i++) {
        out->fields[i] = (struct field){.id = FIELD_ID_NONE, .name = place.names[i]};
        TRY(infer_type(inference, column->members[i], place.names[i], false, &out->fields[i].type,
                       err));
    }
    return VARVE_OK;
}

static varve_status infer_list(const struct inference *inference, const struct evidence *column,
                               const char *name, struct type *out, varve_error *err)
{
    *out = (struct type){.kind = TYPE_LIST, .field_count = 1};
    TRY(ARENA_NEW(inference->arena, out->fields, 1, err));
    *out->fields = (struct field){.id = FIELD_ID_NONE, .name = "element", .type.kind = TYPE_STRING};
    if (!column->element)
        return VARVE_OK;
    return infer_type(inference, column->element, name, false, &out->fields->type, err);
}

/* A type, and the shapes of the values that it holds. */
struct candidate {
    enum type_kind kind;
    unsigned shapes;
    const char *plural;
};

static struct candidate number_candidate(const struct inference *inference,
                                         const struct tally *tally)
{
    const bool by_comma = decided_mark(inference, tally) == ',';
    const unsigned fractions =
        SHAPE_BIT(SHAPE_REAL) |
        (by_comma ? SHAPE_BIT(SHAPE_COMMA) | SHAPE_BIT(SHAPE_COMMA_OR_GROUP)
                  : SHAPE_BIT(SHAPE_POINT) | SHAPE_BIT(SHAPE_POINT_OR_GROUP));
    const unsigned shapes = SHAPES_NUMBER & ~(by_comma ? SHAPES_POINT_STYLE : SHAPES_COMMA_STYLE);

    if (tally->beyond_double && !inference->is_sample)
        return (struct candidate){TYPE_DECIMAL, shapes, "numbers"};
    if (tally_count(tally, fractions))
        return (struct candidate){TYPE_DOUBLE, shapes & ~SHAPE_BIT(SHAPE_WIDE_INTEGER), "numbers"};
    return (struct candidate){TYPE_LONG, shapes, "numbers"};
}

static struct candidate best_candidate(const struct inference *inference, const struct tally *tally)
{
    const struct candidate candidates[] = {
        number_candidate(inference, tally),
        {tally->has_time_of_day ? TYPE_TIMESTAMPTZ : TYPE_DATE, SHAPES_FULL_DATE, "times"},
        {TYPE_BOOLEAN, SHAPE_BIT(SHAPE_BOOLEAN), "booleans"},
        {TYPE_STRUCT, SHAPE_BIT(SHAPE_OBJECT), "objects"},
        {TYPE_LIST, SHAPE_BIT(SHAPE_ARRAY), "arrays"},
    };
    struct candidate best = candidates[0];

    for (size_t i = 1; i < COUNT_OF(candidates); i++) {
        if (tally_count(tally, candidates[i].shapes) > tally_count(tally, best.shapes))
            best = candidates[i];
    }
    return best;
}

/* Leaves `out` as text if no decimal holds them all. */
static varve_status infer_decimal(const struct inference *inference, const struct tally *tally,
                                  const char *name, struct type *out, varve_error *err)
{
    const unsigned ambiguous = SHAPE_RANGE(SHAPE_POINT_OR_GROUP, SHAPE_COMMA_OR_GROUP);
    const int places = MAX(tally->places, tally_count(tally, ambiguous) ? 3 : 0);
    int whole_digits = tally_count(tally, ambiguous) ? 6 : 0;
    char largest[NUMBER_TEXT_SIZE];

    whole_digits = MAX(whole_digits, tally->whole_digits);
    if (tally->largest)
        whole_digits = MAX(whole_digits, (int)uint64_format(tally->largest, largest));

    const bool fits = whole_digits + places <= DECIMAL_MAX_DIGITS;
    if (fits)
        *out = (struct type){TYPE_DECIMAL, .precision = DECIMAL_MAX_DIGITS, .scale = places};
    return notes_add(inference->notes, err,
                     "Column '%s' has more digits than a double keeps, and is %s; to round it, "
                     "create the table first.",
                     name, fits ? "a decimal" : "text, since no decimal holds all its values");
}

varve_status infer_type(const struct inference *inference, const struct evidence *column,
                        const char *name, bool is_key, struct type *out, varve_error *err)
{
    const struct tally *tally = &column->tally;
    const struct candidate best = best_candidate(inference, tally);
    const uint64_t values = tally_count(tally, SHAPES_VALUE);
    const uint64_t fitting = tally_count(tally, best.shapes);
    const bool has_ids = tally->counts[SHAPE_IDENTIFIER] ||
                         (tally->counts[SHAPE_WIDE_INTEGER] && best.kind == TYPE_DOUBLE);
    const bool rejects_strays =
        inference->options->skips_bad_rows && !has_ids && 3 * fitting >= 2 * values;

    *out = (struct type){.kind = TYPE_STRING};
    if (is_key && (tally->respelled || tally_count(tally, SHAPES_INTEGER) < values))
        return VARVE_OK;
    if (fitting && fitting == values && tally->doubtful >= fitting)
        return notes_add(inference->notes, err,
                         "Column '%s' stays text, since values such as \"%s\" may be labels; to "
                         "read them as %s, create the table first.",
                         name, evidence_example(column, best.shapes)->text, best.plural);
    if (tally->doubtful >= fitting)
        return VARVE_OK;
    if (fitting < values && !rejects_strays) {
        const struct example *stray = evidence_example(column, SHAPES_VALUE & ~best.shapes);

        if (2 * fitting < values)
            return VARVE_OK;
        return notes_add(inference->notes, err,
                         "Column '%s' holds mostly %s, but is text because of '%s' (%s).%s", name,
                         best.plural, stray->text, stray->place,
                         has_ids ? "" : " --null or --rejects would keep its type.");
    }
    if (best.kind == TYPE_DECIMAL)
        return infer_decimal(inference, tally, name, out, err);
    if (best.kind == TYPE_LIST)
        return infer_list(inference, column, name, out, err);
    if (best.kind == TYPE_STRUCT)
        return column->names.count ? infer_struct(inference, column, out, err) : VARVE_OK;
    out->kind = best.kind;
    return VARVE_OK;
}

static varve_status extend_struct(const struct inference *inference, const struct evidence *column,
                                  struct type *type, bool *grew, varve_error *err)
{
    struct field *fields;
    struct placement place;

    TRY(place_members(inference, column, type, &place, err));
    TRY(ARENA_NEW(inference->arena, fields, type->field_count + column->names.count, err));
    type->fields = memcpy(fields, type->fields, type->field_count * sizeof *fields);
    for (uint32_t i = 0; i < column->names.count; i++) {
        const struct evidence *member = column->members[i];

        if (place.matches[i] >= 0) {
            TRY(infer_extension(inference, member, &fields[place.matches[i]].type, grew, err));
        } else if (evidence_example(member, SHAPES_VALUE)) {
            struct field *added = &fields[type->field_count++];

            *added = (struct field){.id = FIELD_ID_NONE, .name = place.names[i]};
            TRY(infer_type(inference, member, place.names[i], false, &added->type, err));
            *grew = true;
        }
    }
    return VARVE_OK;
}

varve_status infer_extension(const struct inference *inference, const struct evidence *column,
                             struct type *type, bool *grew, varve_error *err)
{
    if (type->kind == TYPE_STRUCT)
        return extend_struct(inference, column, type, grew, err);
    if (type->kind != TYPE_LIST || !column->element)
        return VARVE_OK;
    type->fields = arena_copy(inference->arena, type->fields, sizeof *type->fields);
    if (!type->fields)
        return error_no_memory(err);
    return infer_extension(inference, column->element, &type->fields->type, grew, err);
}

static enum type_kind wider_kind(const struct inference *inference, const struct evidence *column,
                                 const struct reading *reading, const struct type *type)
{
    const struct tally *tally = &column->tally;
    struct reading times = *reading;

    if (type_is_integer(type) && !type->flavor) {
        if (tally->has_fraction && !reading->is_key &&
            number_candidate(inference, tally).kind != TYPE_LONG)
            return TYPE_DOUBLE;
        return tally->largest > INT32_MAX ? TYPE_LONG : type->kind;
    }
    if (!type_is_timestamp(type) || inference->options->truncate_times)
        return type->kind;
    if (times.epoch_unit_ns == EPOCH_UNIT_BY_SIZE) {
        const struct epoch_unit *likely = time_likely_unit(tally->largest);

        times.epoch_unit_ns = likely ? likely->ns : 0;
    }
    if (!time_has_nanoseconds(column, &times))
        return type->kind;
    return type_is_zoned(type) ? TYPE_TIMESTAMPTZ_NS : TYPE_TIMESTAMP_NS;
}

varve_status infer_widening(const struct inference *inference, const struct evidence *column,
                            const struct reading *reading, struct type *type, bool *grew,
                            varve_error *err)
{
    const enum type_kind kind = wider_kind(inference, column, reading, type);

    *grew |= kind != type->kind;
    type->kind = kind;
    if (kind != TYPE_STRUCT && kind != TYPE_LIST)
        return VARVE_OK;
    type->fields =
        arena_copy(inference->arena, type->fields, type->field_count * sizeof *type->fields);
    if (!type->fields)
        return error_no_memory(err);
    for (size_t i = 0; i < type->field_count; i++) {
        const struct reading *child = &reading->children[i];
        const struct evidence *member = kind == TYPE_LIST ? column->element : NULL;
        uint32_t id;

        if (kind == TYPE_STRUCT && child->source.data &&
            intern_find(&column->names, child->source, &id))
            member = column->members[id];
        if (member)
            TRY(infer_widening(inference, member, child, &type->fields[i].type, grew, err));
    }
    return VARVE_OK;
}

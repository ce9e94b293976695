/* The names in a header, and the further headers of a file that was written in parts. */
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "text/infer/shape.h"
#include "text/names.h"
#include "text/parse/csv.h"

static struct csv_scanner scanner_of(struct arena *arena, const struct csv_dialect *dialect,
                                     struct slice row)
{
    return (struct csv_scanner){.in = cursor_of(row),
                                .delimiter = (uint8_t)dialect->delimiter,
                                .raw = dialect->raw,
                                .arena = arena};
}

static varve_status count_fields(struct csv_scanner scanner, struct csv_dialect *dialect,
                                 varve_error *err)
{
    dialect->column_count = dialect->fewest_fields = 0;
    while (!scanner.row_end) {
        struct slice field;

        TRY(csv_next_field(&scanner, &field, err));
        if (++dialect->column_count > LIMIT_COLUMNS)
            return error_set(err, VARVE_LIMIT, "more than the limit of %d columns", LIMIT_COLUMNS);
        if (field.length)
            dialect->fewest_fields = dialect->column_count;
    }
    return VARVE_OK;
}

varve_status csv_read_names(struct arena *arena, struct slice row, bool has_names,
                            struct csv_dialect *dialect, varve_error *err)
{
    struct csv_scanner scanner = scanner_of(arena, dialect, row);
    struct slice *fields;
    bool *named;

    TRY(count_fields(scanner, dialect, err));
    TRY(ARENA_NEW(arena, fields, dialect->column_count, err));
    TRY(ARENA_NEW(arena, named, dialect->column_count, err));
    if (slice_starts_with(row, slice_of_text("# ")))
        scanner.in.at++;
    for (size_t i = 0; i < dialect->column_count && has_names && !scanner.row_end; i++) {
        TRY(csv_next_field(&scanner, &fields[i], err));
        if (scanner.fault || !utf8_is_valid(fields[i]))
            return error_set(err, VARVE_INVALID, "%s",
                             scanner.fault ? scanner.fault : "the text is not valid UTF-8");
        named[i] = fields[i].length > 0;
    }
    dialect->named = named;
    return names_make_unique(arena, fields, dialect->column_count, false, &dialect->names, err);
}

bool csv_is_annotation(struct slice row)
{
    static const char *const starts[] = {"#group,", "#datatype,", "#default,"};

    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (slice_starts_with(row, slice_of_text(starts[i])))
            return true;
    }
    return false;
}

static bool stands_for_anchor(const struct csv_dialect *first, struct slice name)
{
    return names_alike(name, slice_of_text(first->anchor)) ||
           (first->anchor_is_time && names_is_time(name));
}

varve_status csv_is_header(struct arena *arena, const struct csv_dialect *first, struct slice row,
                           bool *out, varve_error *err)
{
    struct csv_scanner scanner = scanner_of(arena, first, row);
    size_t known = 0;
    size_t filled = 0;
    bool has_anchor = false;
    bool has_blanks = false;

    *out = false;
    for (size_t fields = 1; !scanner.row_end; fields++) {
        struct slice field;

        TRY(csv_next_field(&scanner, &field, err));
        if (!field.length)
            continue;

        const bool is_known = names_is_one_of(field, first->names, first->column_count);
        if (!is_known && shape_of_text(field, NULL) != SHAPE_TEXT)
            return VARVE_OK;
        known += is_known;
        has_blanks = ++filled < fields;
        has_anchor |= stands_for_anchor(first, field);
    }
    *out = has_anchor && utf8_is_valid(row) &&
           (known >= MIN(2, first->fewest_fields) ||
            (first->anchor_is_time && filled > 1 && !has_blanks));
    return VARVE_OK;
}

static bool has_name(const struct csv_dialect *dialect, const char *name)
{
    for (size_t i = 0; i < dialect->column_count; i++) {
        if (strcmp(dialect->names[i], name) == 0)
            return true;
    }
    return false;
}

varve_status csv_follow_header(struct arena *arena, const struct csv_dialect *first,
                               struct slice header, struct csv_dialect *out, varve_error *err)
{
    *out = *first;
    if (!header.length)
        return VARVE_OK;
    TRY(csv_read_names(arena, header, true, out, err));
    for (size_t i = 0; i < out->column_count; i++) {
        const struct slice name = slice_of_text(out->names[i]);

        for (size_t j = 0; j < first->column_count && !has_name(first, out->names[i]); j++) {
            if (names_alike(name, slice_of_text(first->names[j])) &&
                !has_name(out, first->names[j]))
                out->names[i] = first->names[j];
        }
        if (!has_name(out, out->anchor) && stands_for_anchor(first, name))
            out->anchor = out->names[i];
    }
    return VARVE_OK;
}

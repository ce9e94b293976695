#include "text/parse/line_protocol.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/utf8.h"
#include "table/settings/contract.h"

#define PREFIX_BYTES (LINE_PREFIX_WORDS * sizeof(uint64_t))
#define SAFE_DIGITS 15 /* So many are exact in a double, and one division rounds correctly. */

#define NAME_SPECIALS ", =\\"
#define STRING_SPECIALS "\"\\"

/* Finding lines. */

/* Passes over a name or a tag's value, up to an unescaped comma, space or `also`. */
static inline struct slice skip_token(struct cursor *in, uint8_t also, bool *escaped)
{
    const uint8_t *start = in->at;
    const uint8_t *at = start;

    for (; at < in->end && *at != ',' && *at != ' ' && *at != also && *at != '\n'; at++) {
        if (*at == '\\' && at + 1 < in->end && at[1] != '\n') {
            *escaped = true;
            at++;
        }
    }
    in->at = at;
    return slice_of(start, (size_t)(at - start));
}

/* Passes over the inside of a string, up to its closing quote or the end. */
static struct slice skip_string(struct cursor *in, bool *escaped)
{
    const uint8_t *start = in->at;

    for (; !cursor_done(in) && *in->at != '"'; in->at++) {
        if (*in->at == '\\' && in->at + 1 < in->end) {
            *escaped = true;
            in->at++;
        }
    }
    return slice_of(start, (size_t)(in->at - start));
}

static void skip_blanks(struct cursor *in)
{
    while (cursor_take(in, ' ') || cursor_take(in, '\t'))
        continue;
}

static const uint8_t *find_feed(struct cursor in)
{
    const uint8_t *feed = memchr(in.at, '\n', cursor_rest(&in).length);

    return feed ? feed : in.end;
}

/* Passes over a measurement and its tags. */
static void skip_series(struct cursor *in)
{
    const uint8_t *space = memchr(in->at, ' ', cursor_rest(in).length);
    bool escaped;

    if (space && space > in->at && space[-1] != '\\') {
        in->at = space;
        return;
    }
    do
        skip_token(in, ' ', &escaped);
    while (cursor_take(in, ','));
}

/* The line feed that ends the point at `in`, or the end of the text. Counts those within it. */
static const uint8_t *find_line_end(struct cursor in, uint32_t *inner_feeds)
{
    const uint8_t *feed = find_feed(in);
    struct cursor first_line = {in.at, feed};
    bool escaped;

    skip_blanks(&first_line);
    if (cursor_peek(&first_line) == '#' ||
        !memchr(first_line.at, '"', cursor_rest(&first_line).length))
        return feed;

    /* A quote opens a string only as the value of a field. */
    skip_series(&first_line);
    in.at = first_line.at;
    skip_blanks(&in);
    do {
        skip_token(&in, '=', &escaped);
        if (cursor_take(&in, '=') && cursor_take(&in, '"')) {
            skip_string(&in, &escaped);
            cursor_take(&in, '"');
        }
        skip_token(&in, ' ', &escaped);
    } while (cursor_take(&in, ','));
    for (; feed < in.at; feed = find_feed((struct cursor){feed + 1, in.end}))
        ++*inner_feeds;
    return feed;
}

bool line_next(struct line_input *in, struct line_point *point)
{
    while (!cursor_done(&in->rest)) {
        const uint8_t *start = in->rest.at;

        point->number = in->line_feeds;
        in->rest.at = find_line_end(in->rest, &in->line_feeds);
        point->line = ascii_trim(slice_of(start, (size_t)(in->rest.at - start)));
        in->line_feeds += cursor_take(&in->rest, '\n');
        if (point->line.length && point->line.data[0] != '#')
            return true;
    }
    return false;
}

size_t line_protocol_cut(struct slice text)
{
    struct cursor rest = cursor_of(text);
    uint32_t inner_feeds = 0;

    while (!cursor_done(&rest)) {
        const uint8_t *stop = find_line_end(rest, &inner_feeds);

        if (stop == rest.end)
            break;
        rest.at = stop + 1;
    }
    return text.length - cursor_rest(&rest).length;
}

/* What a reader remembers. */

static void *map_find(const struct line_map *map, struct slice key)
{
    uint32_t id;

    return intern_find(&map->keys, key, &id) ? ((void **)map->items.data)[id] : NULL;
}

static varve_status map_add(struct line_map *map, struct slice key, void *item, varve_error *err)
{
    uint32_t id;

    TRY(buf_reserve(&map->items, sizeof item, err));
    TRY(intern_add(&map->keys, key, &id, err));
    return buf_append(&map->items, &item, sizeof item, err);
}

static void map_reset(struct line_map *map)
{
    intern_reset(&map->keys);
    buf_reset(&map->items);
}

void line_reader_reset(struct line_reader *reader)
{
    map_reset(&reader->measurements);
    map_reset(&reader->tag_names);
    map_reset(&reader->field_names);
    map_reset(&reader->tags);
    map_reset(&reader->series);
    arena_reset(&reader->arena);
    buf_reset(&reader->scratch);
    buf_reset(&reader->plain);
    *reader = (struct line_reader){0};
}

void line_reader_trim(struct line_reader *reader, size_t most_bytes)
{
    /* The maps hold about as much again. */
    if (2 * reader->arena.bytes + reader->scratch.capacity > most_bytes)
        line_reader_reset(reader);
}

static varve_status keep(struct line_reader *reader, struct slice *text, varve_error *err)
{
    text->data = arena_copy(&reader->arena, text->data, text->length);
    return text->data ? VARVE_OK : error_no_memory(err);
}

static varve_status check_utf8(struct line_reader *reader, struct slice text, varve_error *err)
{
    if (utf8_is_valid(text))
        return VARVE_OK;
    reader->unfit_point = reader->points;
    return error_set(err, VARVE_INVALID, "the text is not valid UTF-8");
}

/* A backslash before anything but `specials` stands for itself. The result lasts until the next. */
static varve_status unescape(struct line_reader *reader, const char *specials, struct slice *text,
                             varve_error *err)
{
    size_t length = 0;

    TRY(buf_resize(&reader->plain, text->length, err));
    for (size_t i = 0; i < text->length; i++) {
        if (text->data[i] == '\\' && i + 1 < text->length && text->data[i + 1] &&
            strchr(specials, text->data[i + 1]))
            i++;
        reader->plain.data[length++] = text->data[i];
    }
    *text = slice_of(reader->plain.data, length);
    return VARVE_OK;
}

static varve_status take_token(struct line_reader *reader, struct cursor *in, uint8_t also,
                               struct slice *out, varve_error *err)
{
    bool escaped = false;

    *out = skip_token(in, also, &escaped);
    return escaped ? unescape(reader, NAME_SPECIALS, out, err) : VARVE_OK;
}

/* A name that needs escapes gets a prefix that nothing matches. */
static void set_prefix(struct line_name *name)
{
    const size_t length = MIN(name->text.length, PREFIX_BYTES);

    if (strcspn((const char *)name->text.data, NAME_SPECIALS) < name->text.length) {
        name->words[0] = 1;
        return;
    }
    memcpy(name->words, name->text.data, length);
    if (length < PREFIX_BYTES)
        ((uint8_t *)name->words)[length] = '=';
    memset(name->masks, 0xFF, MIN(length + 1, PREFIX_BYTES));
}

static varve_status find_name(struct line_reader *reader, struct line_map *names, struct slice text,
                              struct line_name **out, varve_error *err)
{
    struct line_name *name = map_find(names, text);

    if (!name) {
        TRY(check_utf8(reader, text, err));
        TRY(keep(reader, &text, err));
        TRY(ARENA_NEW(&reader->arena, name, 1, err));
        name->text = text;
        set_prefix(name);
        TRY(map_add(names, text, name, err));
    }
    *out = name;
    return VARVE_OK;
}

/* Takes `name=`. */
static varve_status take_name(struct line_reader *reader, struct cursor *in, struct line_map *names,
                              struct line_name **out, varve_error *err)
{
    const char *what = names == &reader->tag_names ? "tag" : "field";
    struct slice text;

    TRY(take_token(reader, in, '=', &text, err));
    if (!text.length || !cursor_take(in, '='))
        return error_set(err, VARVE_INVALID, "expected a %s as name=value, not '%.*s'", what,
                         SLICE_ARGS(text));
    if (slice_equal(text, slice_of_text(LINE_TIME_COLUMN)) ||
        slice_equal(text, slice_of_text(LINE_OVERFLOW_COLUMN))) {
        reader->unfit_point = reader->points;
        return error_set(err, VARVE_INVALID, "a %s cannot be called '%.*s'", what,
                         SLICE_ARGS(text));
    }
    return find_name(reader, names, text, out, err);
}

static inline varve_status use_once(const struct line_reader *reader, struct line_name *name,
                                    varve_error *err)
{
    if (name->last_point == reader->points)
        return error_set(err, VARVE_INVALID, "'%.*s' appears twice", SLICE_ARGS(name->text));
    name->last_point = reader->points;
    return VARVE_OK;
}

/* Series. */

/* `*out` is NULL for an empty tag. */
static varve_status take_tag(struct line_reader *reader, struct cursor *in, struct line_tag **out,
                             varve_error *err)
{
    const struct cursor start = *in;
    bool escaped = false;
    struct line_tag tag = {.written = skip_token(in, ' ', &escaped)};

    *out = map_find(&reader->tags, tag.written);
    if (*out)
        return VARVE_OK;
    *in = start;
    TRY(take_name(reader, in, &reader->tag_names, &tag.name, err));
    TRY(take_token(reader, in, ' ', &tag.value, err));
    if (!tag.value.length)
        return VARVE_OK;
    TRY(check_utf8(reader, tag.value, err));
    TRY(keep(reader, &tag.written, err));
    if (escaped)
        TRY(keep(reader, &tag.value, err));
    else
        tag.value.data = tag.written.data + tag.written.length - tag.value.length;
    TRY(ARENA_NEW(&reader->arena, *out, 1, err));
    **out = tag;
    return map_add(&reader->tags, tag.written, *out, err);
}

static varve_status learn_series(struct line_reader *reader, struct line_point *point,
                                 struct slice written, varve_error *err)
{
    struct cursor in = cursor_of(written);
    struct buf *tags = &reader->scratch;
    struct slice measurement;

    TRY(take_token(reader, &in, ' ', &measurement, err));
    if (!measurement.length)
        return error_set(err, VARVE_INVALID, "the measurement is missing");
    TRY(find_name(reader, &reader->measurements, measurement, &point->measurement, err));
    buf_clear(tags);
    while (cursor_take(&in, ',')) {
        struct line_tag *tag;

        TRY(take_tag(reader, &in, &tag, err));
        if (!tag)
            continue;
        TRY(use_once(reader, tag->name, err));
        TRY(buf_append(tags, &tag, sizeof(struct line_tag *), err));
    }
    if (!cursor_take(&in, ' '))
        return error_set(err, VARVE_INVALID, "expected a field as name=value, not ''");

    struct line_series *series = arena_alloc(&reader->arena, 1, sizeof *series + tags->length);
    if (!series)
        return error_no_memory(err);
    TRY(keep(reader, &written, err));
    series->measurement = point->measurement;
    series->written = written;
    series->first_field = point->measurement->next;
    series->tag_count = tags->length / sizeof(struct line_tag *);
    if (tags->length)
        memcpy(series->tags, tags->data, tags->length);
    point->series = series;
    return map_add(&reader->series, written, series, err);
}

/* A series is known by its text with the space that ends it, so no other starts with that. */
varve_status line_read_series(struct line_reader *reader, struct line_point *point,
                              varve_error *err)
{
    struct line_series *last = reader->last;

    reader->points++;
    point->rest = cursor_of(point->line);
    point->series = last ? last->next : NULL;
    if (point->series && slice_starts_with(point->line, point->series->written)) {
        point->rest.at += point->series->written.length;
    } else {
        skip_series(&point->rest);
        cursor_take(&point->rest, ' ');

        const struct slice written =
            slice_of(point->line.data, (size_t)(point->rest.at - point->line.data));
        point->measurement = NULL;
        point->series = map_find(&reader->series, written);
        if (!point->series)
            TRY(learn_series(reader, point, written, err));
        if (last)
            last->next = point->series;
    }
    point->measurement = point->series->measurement;
    reader->last = point->series;
    if (point->series->next) {
        __builtin_prefetch(point->series->next->written.data);
        line_series_prefetch(point->series->next);
    }
    return VARVE_OK;
}

static int compare_tags(const void *a, const void *b)
{
    return slice_compare((*(const struct line_tag *const *)a)->name->text,
                         (*(const struct line_tag *const *)b)->name->text);
}

void line_put_tags(const struct line_tag **tags, size_t count, struct buf *out)
{
    qsort(tags, count, sizeof(struct line_tag *), compare_tags);
    for (size_t i = 0; i < count; i++) {
        if (i)
            buf_put_byte(out, ',');
        buf_put(out, tags[i]->written.data, tags[i]->written.length);
    }
}

/* Fields. */

/* Whether `name=` comes next. */
static inline bool is_next_name(const uint8_t *at, const uint8_t *end, const struct line_name *name)
{
    const size_t length = name->text.length;
    const size_t left = (size_t)(end - at);
    uint64_t difference = 0;

    if (length >= PREFIX_BYTES || left < PREFIX_BYTES)
        return name->masks[0] && left > length && at[length] == '=' &&
               slice_equal_short(slice_of(at, length), name->text);
    for (size_t i = 0; i < LINE_PREFIX_WORDS; i++)
        difference |= (load_u64(at + i * sizeof difference) & name->masks[i]) ^ name->words[i];
    return !difference;
}

static inline const uint8_t *read_digits(const uint8_t *at, uint64_t *value)
{
    for (unsigned digit; (digit = *at - (unsigned)'0') < 10; at++)
        *value = *value * 10 + digit;
    return at;
}

/* Reads a short `123i` or `12.5` that a comma or a space follows, and returns where that is; or
 * else NULL. A space comes at or after `start`, and so no digit needs a bound. */
static inline const uint8_t *read_usual_number(const uint8_t *start, struct line_field *field)
{
    static const double powers_of_ten[SAFE_DIGITS + 1] = {
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    uint64_t value = 0;
    const uint8_t *point = read_digits(start, &value);
    const uint8_t *end = *point == '.' ? read_digits(point + 1, &value) : point;

    field->text = slice_of(start, (size_t)(end - start));
    if (point == start || field->text.length > SAFE_DIGITS)
        return NULL;
    if (*point == 'i') {
        field->kind = LINE_INTEGER;
        field->integer = (int64_t)value;
        end++;
    } else {
        field->kind = LINE_REAL;
        field->real = (double)(int64_t)value / powers_of_ten[end > point ? end - point - 1 : 0];
    }
    return *end == ',' || *end == ' ' ? end : NULL;
}

static bool read_scalar(struct line_field *field)
{
    struct slice *text = &field->text;
    const uint8_t suffix = text->length ? text->data[text->length - 1] : 0;
    uint64_t natural = 0;

    if (suffix == 'i' || suffix == 'u') {
        text->length--;
        field->kind = LINE_INTEGER;
        if (suffix == 'i')
            return int64_parse(*text, &field->integer);
        if (!uint64_parse(*text, &natural))
            return false;
        field->kind = natural > INT64_MAX ? LINE_LARGE : LINE_INTEGER;
        field->integer = (int64_t)natural;
        return true;
    }
    field->kind = LINE_REAL;
    if (double_parse(*text, &field->real))
        return true;
    field->kind = LINE_BOOLEAN;
    field->integer = ascii_is_word(*text, "t") || ascii_is_word(*text, "true");
    if (!field->integer && !ascii_is_word(*text, "f") && !ascii_is_word(*text, "false"))
        return false;
    *text = slice_of_text(field->integer ? "true" : "false");
    return true;
}

static varve_status take_value(struct line_reader *reader, struct cursor *in,
                               struct line_field *field, varve_error *err)
{
    bool escaped = false;

    if (cursor_take(in, '"')) {
        field->kind = LINE_STRING;
        field->text = skip_string(in, &escaped);
        if (!cursor_take(in, '"'))
            return error_set(err, VARVE_INVALID, "field '%.*s': a quote is never closed",
                             SLICE_ARGS(field->name->text));
        TRY(check_utf8(reader, field->text, err));
        if (!escaped)
            return VARVE_OK;
        TRY(unescape(reader, STRING_SPECIALS, &field->text, err));
        return keep(reader, &field->text, err);
    }

    const struct slice written = field->text = skip_token(in, ' ', &escaped);
    if (read_scalar(field))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "field '%.*s': '%.*s' is not a 64-bit number, a boolean or a quoted string",
                     SLICE_ARGS(field->name->text), SLICE_ARGS(written));
}

/* Mostly the one before the timestamp; or else the start. */
static const uint8_t *find_last_space(struct cursor in)
{
    const uint8_t *space = memrchr(in.at, ' ', cursor_rest(&in).length);

    return space ? space : in.at;
}

/* Takes fields for as long as they have the expected names and usual numbers. Returns whether
 * another follows. */
static inline bool take_usual_fields(struct line_reader *reader, struct cursor *in,
                                     const uint8_t *last_space, struct line_name ***expected)
{
    struct buf *fields = &reader->scratch;
    struct line_field *field = (struct line_field *)(fields->data + fields->length);
    const struct line_field *full = (struct line_field *)(fields->data + fields->capacity) - 1;
    const uint64_t point = reader->points;
    const uint8_t *const end = in->end;
    const uint8_t *at = in->at;
    struct line_name **link = *expected;
    bool has_more = true;

    for (struct line_name *name; has_more && (name = *link) && field <= full; field++) {
        if (name->last_point == point || !is_next_name(at, end, name) ||
            at + name->text.length >= last_space)
            break;

        const uint8_t *stop = read_usual_number(at + name->text.length + 1, field);
        if (!stop)
            break;
        field->name = name;
        name->last_point = point;
        link = &name->next;
        has_more = *stop == ',';
        at = stop + has_more;
    }
    fields->length = (size_t)((uint8_t *)field - fields->data);
    in->at = at;
    *expected = link;
    return has_more;
}

static varve_status take_field(struct line_reader *reader, struct cursor *in,
                               struct line_name ***expected, varve_error *err)
{
    struct line_field field = {**expected};

    if (field.name && is_next_name(in->at, in->end, field.name))
        in->at += field.name->text.length + 1;
    else
        TRY(take_name(reader, in, &reader->field_names, &field.name, err));
    **expected = field.name;
    *expected = &field.name->next;
    if (field.name->last_point == reader->points)
        reader->unfit_point = reader->points;
    TRY(use_once(reader, field.name, err));
    TRY(take_value(reader, in, &field, err));
    return buf_append(&reader->scratch, &field, sizeof field, err);
}

varve_status line_read_fields(struct line_reader *reader, struct line_point *point,
                              varve_error *err)
{
    struct line_name **expected = &point->series->first_field;
    struct buf *fields = &reader->scratch;
    struct cursor in = point->rest;

    skip_blanks(&in);
    buf_clear(fields);
    TRY(buf_reserve(fields, sizeof(struct line_field), err));

    const uint8_t *last_space = find_last_space(in);
    while (take_usual_fields(reader, &in, last_space, &expected)) {
        TRY(take_field(reader, &in, &expected, err));
        if (!cursor_take(&in, ','))
            break;
    }
    point->fields = (const struct line_field *)fields->data;
    point->field_count = fields->length / sizeof *point->fields;
    point->measurement->next = point->series->first_field;

    point->time_text = ascii_trim(cursor_rest(&in));
    if (!cursor_done(&in) && (*in.at != ' ' || !int64_parse(point->time_text, &point->time)))
        return error_set(err, VARVE_INVALID, "expected a timestamp, not '%.*s'",
                         SLICE_ARGS(point->time_text));
    return VARVE_OK;
}

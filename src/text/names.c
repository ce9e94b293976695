#include "text/names.h"

#include "base/cursor.h"
#include "base/mem.h"

#define NAME_NONE (-1)
#define NAME_SEVERAL (-2)

/* Passes over a gap, and returns what it means: a minus, a space between digits, or else 0. */
static uint8_t take_gap(struct cursor *in, struct slice name)
{
    const uint8_t *start = in->at;
    const uint8_t before = start > name.data ? start[-1] : 0;

    while (cursor_take(in, ' ') || cursor_take(in, '_') || cursor_take(in, '-'))
        continue;
    if (in->at == start || !ascii_is_digit(cursor_peek(in)))
        return 0;
    if (in->at[-1] == '-' &&
        (in->at - start > 1 || !(ascii_is_letter(before) || ascii_is_digit(before))))
        return '-';
    return ascii_is_digit(before) ? ' ' : 0;
}

bool names_alike(struct slice a, struct slice b)
{
    struct cursor left = cursor_of(a);
    struct cursor right = cursor_of(b);

    while (take_gap(&left, a) == take_gap(&right, b)) {
        if (cursor_done(&left) || cursor_done(&right))
            return cursor_done(&left) && cursor_done(&right);
        if (ascii_lower(*left.at++) != ascii_lower(*right.at++))
            break;
    }
    return false;
}

bool names_is_one_of(struct slice name, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (names_alike(name, slice_of_text(words[i])))
            return true;
    }
    return false;
}

bool names_is_time(struct slice name)
{
    static const char *const words[] = {"time",     "timestamp",  "@timestamp", "ts",
                                        "datetime", "event_time", "epoch"};

    return names_is_one_of(name, words, COUNT_OF(words));
}

/* The name whose twin the field is, or else an empty one. */
static struct slice twin_stem(const struct type *parent, const char *field)
{
    const char *mark = strrchr(field, '_');
    const struct slice stem = slice_of(field, mark ? (size_t)(mark - field) : 0);

    if (!stem.length || mark[1] < '2' || mark[1] > '9' || mark[2])
        return slice_of(field, 0);
    for (size_t i = 0; i < parent->field_count; i++) {
        const struct slice other = slice_of_text(parent->fields[i].name);

        if (ascii_equal_fold(other, stem) && !slice_equal(other, stem))
            return stem;
    }
    return slice_of(field, 0);
}

int names_find_twin(const struct type *parent, struct slice name)
{
    int found = NAME_NONE;

    /* Of p_2 and p_3, the first was written so, or else the second would not be needed. */
    for (size_t i = 0; i < parent->field_count && name.length; i++) {
        const char *field = parent->fields[i].name;

        if (slice_starts_with(slice_of_text(field), name) &&
            slice_equal(twin_stem(parent, field), name) &&
            (found < 0 || strcmp(field, parent->fields[found].name) > 0))
            found = (int)i;
    }
    return found;
}

varve_status names_as_written(struct arena *arena, const struct type *parent, const char ***out,
                              varve_error *err)
{
    TRY(ARENA_NEW(arena, *out, parent->field_count, err));
    for (size_t i = 0; i < parent->field_count; i++) {
        const struct slice stem = twin_stem(parent, parent->fields[i].name);

        (*out)[i] =
            stem.length ? arena_copy(arena, stem.data, stem.length) : parent->fields[i].name;
        if (!(*out)[i])
            return error_no_memory(err);
    }
    return VARVE_OK;
}

int names_find_field(const struct type *parent, struct slice name)
{
    int found = NAME_NONE;

    for (size_t i = 0; i < parent->field_count; i++) {
        const struct slice known = slice_of_text(parent->fields[i].name);

        if (slice_equal(known, name))
            return (int)i;
        if (names_alike(known, name))
            found = found == NAME_NONE ? (int)i : NAME_SEVERAL;
    }

    const int twin = names_find_twin(parent, name);
    return twin >= 0 ? twin : MAX(found, NAME_NONE);
}

int names_find_key(const struct intern *set, struct slice name)
{
    int found = NAME_NONE;
    uint32_t id;

    if (intern_find(set, name, &id))
        return (int)id;
    for (id = 0; id < set->count; id++) {
        if (names_alike(intern_key(set, id), name))
            found = found == NAME_NONE ? (int)id : NAME_SEVERAL;
    }
    return found < 0 ? NAME_NONE : found;
}

/* Turns each run of spaces, no-break spaces and control characters into one space, or at either
 * end into none. */
static void put_tidied(struct buf *out, struct slice written)
{
    struct cursor in = cursor_of(written);
    bool gap = false;

    while (!cursor_done(&in)) {
        const bool no_break = slice_starts_with(cursor_rest(&in), slice_of_text("\xC2\xA0"));

        if (no_break || *in.at <= ' ') {
            in.at += no_break ? 2 : 1;
            gap = out->length > 0;
            continue;
        }
        if (gap)
            buf_put_byte(out, ' ');
        gap = false;
        buf_put_byte(out, *in.at++);
    }
}

struct namer {
    struct arena *arena;
    bool folds_case;
    struct intern taken;
    struct buf name;
    struct buf folded;
};

/* Sets `*out` to the namer's name, unless that is taken. */
static varve_status claim(struct namer *namer, const char **out, varve_error *err)
{
    const struct buf *name = &namer->name;
    const uint32_t before = namer->taken.count;
    uint32_t id;

    TRY(buf_check(name, err));
    TRY(buf_resize(&namer->folded, name->length, err));
    for (size_t i = 0; i < name->length; i++)
        namer->folded.data[i] = namer->folds_case ? ascii_lower(name->data[i]) : name->data[i];
    TRY(intern_add(&namer->taken, buf_slice(&namer->folded), &id, err));
    if (id < before)
        return VARVE_OK;
    *out = arena_copy(namer->arena, name->data, name->length);
    return *out ? VARVE_OK : error_no_memory(err);
}

static varve_status name_all(struct namer *namer, const struct slice *written, size_t count,
                             const char **names, varve_error *err)
{
    struct buf *name = &namer->name;

    for (size_t i = 0; i < count; i++) {
        buf_clear(name);
        put_tidied(name, written[i]);
        TRY(buf_check(name, err));
        if (name->length && slice_equal(buf_slice(name), written[i]))
            TRY(claim(namer, &names[i], err));
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t copy = 1; !names[i]; copy++) {
            buf_clear(name);
            put_tidied(name, written[i]);
            if (!name->length)
                buf_put_format(name, "column_%zu", i + 1);
            if (copy > 1)
                buf_put_format(name, "_%zu", copy);
            TRY(claim(namer, &names[i], err));
        }
    }
    return VARVE_OK;
}

varve_status names_make_unique(struct arena *arena, const struct slice *written, size_t count,
                               bool folds_case, const char ***out, varve_error *err)
{
    struct namer namer = {arena, folds_case};

    TRY(ARENA_NEW(arena, *out, count, err));

    const varve_status rc = name_all(&namer, written, count, *out, err);
    intern_reset(&namer.taken);
    buf_reset(&namer.name);
    buf_reset(&namer.folded);
    return rc;
}

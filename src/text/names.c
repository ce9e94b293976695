#include "text/names.h"

#include "base/cursor.h"
#include "base/mem.h"

#define NAME_NONE (-1)
#define NAME_SEVERAL (-2)

static void skip_gaps(struct cursor *in)
{
    while (cursor_take(in, ' ') || cursor_take(in, '_') || cursor_take(in, '-'))
        continue;
}

static bool names_alike(struct slice a, struct slice b)
{
    struct cursor left = cursor_of(a);
    struct cursor right = cursor_of(b);

    for (;;) {
        skip_gaps(&left);
        skip_gaps(&right);
        if (cursor_done(&left) || cursor_done(&right))
            return cursor_done(&left) && cursor_done(&right);
        if (ascii_lower(*left.at++) != ascii_lower(*right.at++))
            return false;
    }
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
    return found < 0 ? NAME_NONE : found;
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

static varve_status claim(struct intern *taken, struct slice name, struct buf *scratch, bool *fresh,
                          varve_error *err)
{
    const uint32_t before = taken->count;
    uint32_t id;

    TRY(buf_resize(scratch, name.length, err));
    for (size_t i = 0; i < name.length; i++)
        scratch->data[i] = ascii_lower(name.data[i]);
    TRY(intern_add(taken, buf_slice(scratch), &id, err));
    *fresh = id == before;
    return VARVE_OK;
}

varve_status names_make_unique(struct arena *arena, struct intern *taken, struct slice written,
                               size_t position, const char **out, varve_error *err)
{
    struct buf name = {0};
    struct buf scratch = {0};
    bool fresh = false;
    varve_status rc = VARVE_OK;

    put_tidied(&name, written);
    if (!name.length)
        buf_put_format(&name, "column_%zu", position + 1);

    const size_t stem = name.length;
    for (size_t copy = 1; !fresh; copy++) {
        name.length = stem;
        if (copy > 1)
            buf_put_format(&name, "_%zu", copy);
        TRY_DONE(buf_check(&name, err));
        TRY_DONE(claim(taken, buf_slice(&name), &scratch, &fresh, err));
    }
    *out = arena_copy(arena, name.data, name.length);
    if (!*out)
        rc = error_no_memory(err);

done:
    buf_reset(&scratch);
    buf_reset(&name);
    return rc;
}

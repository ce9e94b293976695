#include "maintain/expired_list.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/bits.h"
#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "store/location.h"
#include "table/clock.h"

#define FOLDER "metadata/expired"
#define SUFFIX ".list"
#define HASH_BYTES sizeof(uint64_t)

static uint64_t hash_of_rest(const struct buf *bytes)
{
    return hash_bytes(slice_of(bytes->data + HASH_BYTES, bytes->length - HASH_BYTES));
}

static const char *name_list(struct arena *arena, const struct table_state *state, int64_t version)
{
    char uuid[UUID_TEXT_SIZE];

    runtime_uuid(state->runtime, uuid);
    return arena_format(arena, "%s/" FOLDER "/%" PRId64 "-%" PRId64 "-%s" SUFFIX,
                        state->metadata->location, MAX(clock_latest_ms(state), 0), version, uuid);
}

static varve_status put_list(struct store *store, const char *location,
                             const struct intern *locations, uint32_t first, varve_error *err)
{
    struct buf bytes = {0};
    varve_status rc;

    TRY_DONE(buf_resize(&bytes, HASH_BYTES, err));
    for (uint32_t i = first; i < locations->count; i++) {
        const struct slice text = intern_key(locations, i);
        TRY_DONE(buf_append(&bytes, text.data, text.length, err));
    }
    store_u64(bytes.data, hash_of_rest(&bytes));
    TRY_DONE(store_put(store, location, buf_slice(&bytes), err));
done:
    buf_reset(&bytes);
    return rc;
}

varve_status expired_list_write(struct transaction *transaction, const struct table_state *base,
                                const struct intern *locations, uint32_t first, varve_error *err)
{
    const char *location = name_list(transaction_arena(transaction), base, base->version + 1);

    if (!location)
        return error_no_memory(err);
    TRY(transaction_own_object(transaction, location, err));

    /* Where the name is refused, the objects are left to the catalog and to orphan cleanup. */
    const varve_status rc = put_list(base->store, location, locations, first, err);
    return rc == VARVE_IO && base->is_guarded && store_is_remote(location) ? VARVE_OK : rc;
}

varve_status expired_list_propose(const struct table_state *state, const struct intern *locations,
                                  varve_error *err)
{
    struct arena arena = {0};
    const char *location = name_list(&arena, state, state->version);
    const varve_status rc =
        location ? put_list(state->store, location, locations, 0, err) : error_no_memory(err);

    arena_reset(&arena);
    return rc;
}

static bool take_number(const char **text, int64_t *out)
{
    const struct slice digits = slice_of(*text, strspn(*text, "0123456789"));

    *text += digits.length;
    return *(*text)++ == '-' && int64_parse(digits, out);
}

static bool parse_name(const char *location, struct expired_list *out)
{
    const char *name = location_name(location);
    int64_t time_ms;

    out->location = location;
    return take_number(&name, &time_ms) && take_number(&name, &out->version) &&
           !__builtin_mul_overflow(time_ms, US_PER_MS, &out->time_us) &&
           strlen(name) == UUID_TEXT_SIZE - 1 + strlen(SUFFIX) &&
           strcmp(name + UUID_TEXT_SIZE - 1, SUFFIX) == 0;
}

bool expired_list_has_path(const char *path)
{
    struct expired_list list;

    return location_below(path, FOLDER) == location_name(path) && parse_name(path, &list);
}

static int compare_times(const void *left, const void *right)
{
    const struct expired_list *a = left;
    const struct expired_list *b = right;

    return (a->time_us > b->time_us) - (a->time_us < b->time_us);
}

varve_status expired_lists_find(const struct table_state *state, struct expired_lists *out,
                                varve_error *err)
{
    char *folder = NULL;
    varve_status rc;

    *out = (struct expired_lists){0};
    TRY_DONE(location_join(state->metadata->location, FOLDER, &folder, err));
    TRY_DONE(store_list(state->store, folder, "", false, &out->listing, err));
    TRY_DONE(MEM_NEW(out->items, out->listing.count, err));
    for (size_t i = 0; i < out->listing.count; i++)
        out->count += parse_name(out->listing.objects[i].location, &out->items[out->count]);
    qsort(out->items, out->count, sizeof *out->items, compare_times);
done:
    mem_free(folder);
    if (rc != VARVE_OK)
        expired_lists_reset(out);
    return rc;
}

void expired_lists_reset(struct expired_lists *lists)
{
    mem_free(lists->items);
    store_listing_reset(&lists->listing);
    *lists = (struct expired_lists){0};
}

varve_status expired_list_read(struct store *store, const struct expired_list *list,
                               struct intern *locations, varve_error *err)
{
    struct buf bytes = {0};
    varve_status rc = store_get(store, list->location, &bytes, err);

    if (rc == VARVE_OK && bytes.length > HASH_BYTES && !bytes.data[bytes.length - 1] &&
        load_u64(bytes.data) == hash_of_rest(&bytes)) {
        for (size_t at = HASH_BYTES; rc == VARVE_OK && at < bytes.length;) {
            const char *location = (const char *)bytes.data + at;
            rc = locations_add(locations, location, err);
            at += strlen(location) + 1;
        }
    }
    buf_reset(&bytes);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

varve_status expired_lists_read_all(const struct table_state *state, struct intern *locations,
                                    varve_error *err)
{
    struct expired_lists lists;
    varve_status rc = expired_lists_find(state, &lists, err);

    for (size_t i = 0; i < lists.count && rc == VARVE_OK; i++)
        rc = expired_list_read(state->store, &lists.items[i], locations, err);
    expired_lists_reset(&lists);
    return rc;
}

/* Finds and reads the newest version of a table in the path catalog. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/mem.h"
#include "iceberg/catalog/path_table.h"
#include "store/location.h"

#define VERSION_MAX_DIGITS 18

/* The newest version can be deleted between finding and reading it, but hardly this often. */
#define LOAD_ATTEMPTS 5

/* A reader that is further behind than this lists the folder instead. */
#define REFRESH_MAX_STEPS 32

/* The first is ours; Hadoop catalogs write the second when told to compress. */
static const char *const VERSION_SUFFIXES[] = {".metadata.json", ".gz.metadata.json"};

const char *path_table_file(struct path_table *table, const char *name)
{
    return arena_format(&table->arena, "%s/%s", table->metadata_folder, name);
}

static const char *version_file(struct path_table *table, int64_t number, const char *suffix)
{
    return arena_format(&table->arena, "%s/v%" PRId64 "%s", table->metadata_folder, number, suffix);
}

const char *path_table_version_file(struct path_table *table, int64_t number)
{
    return version_file(table, number, VERSION_SUFFIXES[0]);
}

/* The number that `text` starts with, or 0. */
static int64_t leading_number(const char *text, const char **rest)
{
    const size_t digits = strspn(text, "0123456789");

    *rest = text + digits;
    return digits && digits <= VERSION_MAX_DIGITS && *text != '0' ? strtoll(text, NULL, 10) : 0;
}

int64_t path_version_number(const char *location)
{
    const char *name = location_name(location);
    const char *suffix;

    if (*name != 'v')
        return 0;

    const int64_t number = leading_number(name + 1, &suffix);
    for (size_t i = 0; i < COUNT_OF(VERSION_SUFFIXES); i++) {
        if (strcmp(suffix, VERSION_SUFFIXES[i]) == 0)
            return number;
    }
    return 0;
}

int64_t path_hint_number(const char *text)
{
    const char *rest;

    return leading_number(text, &rest);
}

varve_status path_version_lost(const char *metadata_folder, int64_t hinted, varve_error *err)
{
    return error_set(err, VARVE_CORRUPT,
                     "version %" PRId64 " of the table is missing: " VERSION_HINT_NAME
                     " names %s/v%" PRId64 "%s. Restore that file, or delete the hint to do "
                     "without the commits that are lost",
                     hinted, metadata_folder, hinted, VERSION_SUFFIXES[0]);
}

int64_t path_newest_listed(const struct store_listing *listing, const char **file)
{
    int64_t newest = 0;

    for (size_t i = 0; i < listing->count; i++) {
        const int64_t number = path_version_number(listing->objects[i].location);

        if (number > newest && file)
            *file = listing->objects[i].location;
        newest = MAX(newest, number);
    }
    return newest;
}

varve_status path_table_missing(const struct path_table *table, varve_error *err)
{
    return error_set(err, VARVE_NOT_FOUND, "table %s does not exist (looked in %s)", table->name,
                     table->folder);
}

varve_status path_table_find_version(struct path_table *table, int64_t number, const char **file,
                                     varve_error *err)
{
    struct store_object object;

    for (size_t i = 0; i < COUNT_OF(VERSION_SUFFIXES); i++) {
        *file = version_file(table, number, VERSION_SUFFIXES[i]);
        if (!*file)
            return error_no_memory(err);

        const varve_status rc = store_stat(table->store, *file, &object, err);
        if (rc != VARVE_NOT_FOUND)
            return rc;
    }
    *file = NULL;
    return VARVE_OK;
}

varve_status path_table_is_intact(struct path_table *table, const struct table_version *version,
                                  bool *intact, varve_error *err)
{
    struct buf bytes = {0};
    const varve_status rc = store_get(table->store, version->metadata->file, &bytes, err);

    *intact = rc == VARVE_OK && hash_bytes(buf_slice(&bytes)) == version->fingerprint;
    buf_reset(&bytes);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

/* The version found to be the newest. */
struct candidate {
    int64_t number;
    const char *file;
    int64_t seen_us;
};

/* Follows consecutive versions. `*ended` is false if there were more than `limit`. */
static varve_status step_forward(struct path_table *table, struct candidate *newest, size_t limit,
                                 bool *ended, varve_error *err)
{
    *ended = false;
    for (size_t steps = 0; steps < limit && !*ended; steps++) {
        const char *next;

        TRY(path_table_find_version(table, newest->number + 1, &next, err));
        *ended = !next;
        if (next) {
            newest->number++;
            newest->file = next;
        }
    }
    return VARVE_OK;
}

static varve_status find_by_hint(struct path_table *table, struct candidate *newest,
                                 varve_error *err)
{
    const char *hint = path_table_file(table, VERSION_HINT_NAME);
    struct buf text = {0};
    bool ended;

    varve_status rc = hint ? store_get(table->store, hint, &text, err) : error_no_memory(err);
    if (rc == VARVE_OK)
        newest->number = path_hint_number(buf_text(&text));
    buf_reset(&text);
    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND ? path_table_missing(table, err) : rc;

    TRY(path_table_find_version(table, newest->number, &newest->file, err));
    TRY(step_forward(table, newest, SIZE_MAX, &ended, err));
    if (!newest->file)
        return error_set(err, VARVE_CORRUPT,
                         "%s names version %" PRId64
                         ", which is missing, and the store cannot list",
                         hint, newest->number);
    return VARVE_OK;
}

/* Lists the versions, and reads the hint in the same trip. */
static varve_status find_by_listing(struct path_table *table, struct candidate *newest,
                                    int64_t *hinted, varve_error *err)
{
    struct store_listing listing = {0};
    struct buf hint = {0};
    struct store_read reads[] = {
        {table->metadata_folder, .listing = &listing, .name_prefix = "v"},
        {path_table_file(table, VERSION_HINT_NAME), &hint, .if_present = true},
    };
    const char *file = NULL;
    varve_status rc;

    TRY_DONE(reads[1].location ? store_read_together(table->store, reads, COUNT_OF(reads), err)
                               : error_no_memory(err));
    *hinted = path_hint_number(buf_text(&hint));
    TRY_DONE(buf_check(&hint, err));
    newest->number = path_newest_listed(&listing, &file);
    if (!file)
        rc = path_table_missing(table, err);
    else if (!(newest->file = arena_strdup(&table->arena, file)))
        rc = error_no_memory(err);
done:
    buf_reset(&hint);
    store_listing_reset(&listing);
    return rc;
}

static varve_status find_newest(struct path_table *table, struct candidate *newest,
                                varve_error *err)
{
    int64_t hinted = 0;
    int64_t hinted_again = 0;

    *newest = (struct candidate){.seen_us = runtime_now_us(table->runtime)};

    const varve_status rc = find_by_listing(table, newest, &hinted, err);
    if (rc == VARVE_UNSUPPORTED)
        return find_by_hint(table, newest, err);
    if (rc != VARVE_OK || hinted <= newest->number)
        return rc;

    /* A hint follows its commit, so a listing made after reading it must have that version, unless
     * the table was dropped, and the hint with it. */
    TRY(find_by_listing(table, newest, &hinted_again, err));
    if (MIN(hinted, hinted_again) > newest->number)
        return path_version_lost(table->metadata_folder, hinted_again, err);
    return VARVE_OK;
}

/* Shares the metadata of `known`, which may be NULL, if the file turns out to be the same. */
static varve_status read_version(struct path_table *table, const struct candidate *newest,
                                 const struct table_version *known, struct table_version *out,
                                 varve_error *err)
{
    struct table_version version = {.number = newest->number, .seen_us = newest->seen_us};
    struct buf bytes = {0};
    varve_status rc;

    TRY_DONE(store_get(table->store, newest->file, &bytes, err));
    version.fingerprint = hash_bytes(buf_slice(&bytes));
    if (known && known->number == version.number && known->fingerprint == version.fingerprint)
        version.metadata = metadata_retain(known->metadata);
    else
        TRY_DONE(metadata_parse(buf_slice(&bytes), newest->file, &version.metadata, err));
    *out = version;

done:
    buf_reset(&bytes);
    return rc;
}

static varve_status load_newest(struct path_table *table, const struct table_version *known,
                                struct table_version *out, varve_error *err)
{
    varve_status rc = VARVE_NOT_FOUND;
    struct candidate newest;

    for (int attempt = 0; attempt < LOAD_ATTEMPTS && rc == VARVE_NOT_FOUND; attempt++) {
        TRY(find_newest(table, &newest, err));
        rc = read_version(table, &newest, known, out, err);
    }
    if (rc != VARVE_OK || location_scheme(table->folder) != SCHEME_HTTP)
        return rc;

    /* Nothing is written on a web server, so the metadata names the folder it was copied from. */
    rc = store_add_mirror(table->store, out->metadata->location, table->folder, err);
    if (rc != VARVE_OK)
        table_version_reset(out);
    return rc;
}

varve_status path_table_load(struct path_table *table, struct table_version *out, varve_error *err)
{
    return load_newest(table, NULL, out, err);
}

/* Leaves `out` empty if stepping from `known` cannot be trusted. */
static varve_status refresh_by_steps(struct path_table *table, const struct table_version *known,
                                     struct table_version *out, varve_error *err)
{
    struct candidate newest = {known->number, NULL, runtime_now_us(table->runtime)};
    bool trusted;

    TRY(step_forward(table, &newest, REFRESH_MAX_STEPS, &trusted, err));
    if (!trusted)
        return VARVE_OK;

    /* `known` must vouch after the read. Once it is pruned, a stalled writer can put another file
     * under the number that was found. */
    const varve_status read = newest.file ? read_version(table, &newest, NULL, out, err) : VARVE_OK;
    if (read != VARVE_OK)
        return read == VARVE_NOT_FOUND ? VARVE_OK : read;

    const varve_status rc = path_table_is_intact(table, known, &trusted, err);
    if (rc != VARVE_OK || !trusted) {
        table_version_reset(out);
    } else if (!newest.file) {
        *out = table_version_copy(known);
        out->seen_us = newest.seen_us;
    }
    return rc;
}

/* One trip in the usual case, where nothing has changed. Leaves `out` empty if the listed
 * version is older than `known`, or has gone. */
static varve_status refresh_by_listing(struct path_table *table, const struct table_version *known,
                                       struct table_version *out, varve_error *err)
{
    struct candidate newest = {.seen_us = runtime_now_us(table->runtime)};
    struct store_listing listing = {0};
    struct buf bytes = {0};
    struct store_read reads[] = {
        {.location = table->metadata_folder, .listing = &listing, .name_prefix = "v"},
        {.location = known->metadata->file, .data = &bytes, .if_present = true},
    };
    varve_status rc;

    TRY_DONE(store_read_together(table->store, reads, COUNT_OF(reads), err));
    newest.number = path_newest_listed(&listing, &newest.file);
    if (newest.number == known->number && hash_bytes(buf_slice(&bytes)) == known->fingerprint) {
        *out = table_version_copy(known);
        out->seen_us = newest.seen_us;
    } else if (newest.number >= known->number) {
        rc = read_version(table, &newest, known, out, err);
    }
done:
    buf_reset(&bytes);
    store_listing_reset(&listing);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

varve_status path_table_refresh(struct path_table *table, const struct table_version *known,
                                struct table_version *out, varve_error *err)
{
    /* Across a network, one listing is cheaper than several probes. */
    if (!store_is_remote(table->folder))
        TRY(refresh_by_steps(table, known, out, err));
    else if (location_scheme(table->folder) != SCHEME_HTTP)
        TRY(refresh_by_listing(table, known, out, err));
    if (!out->metadata)
        TRY(load_newest(table, known, out, err));
    if (!*known->metadata->uuid || strcasecmp(out->metadata->uuid, known->metadata->uuid) == 0)
        return VARVE_OK;
    table_version_reset(out);
    return error_set(err, VARVE_NOT_FOUND,
                     "table %s was dropped, and another has its name; open it again", table->name);
}

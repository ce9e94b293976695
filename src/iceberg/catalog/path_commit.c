/* The commit protocol of the path catalog.
 *
 * 1. Check that the base version is intact, so that a stale writer usually stops before it writes.
 * 2. Create the next version if absent. Whatever the store says short of success, the file may be
 *    ours, so read it back.
 * 3. Check the base again. If it went meanwhile, our number may have been free only because it was
 *    pruned: look for our commit in the newest version.
 * 4. Update the hint, which is allowed to fail. */

#include <inttypes.h>

#include "base/hash.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "iceberg/catalog/path_table.h"
#include "store/location.h"

/* About the least time in which another process can drop a table and create it again. */
#define LATE_HINT_US (100 * US_PER_MS)

#define CREATE_ATTEMPTS 3

/* A view this young is worth no request in step 1. */
#define REMOTE_FRESH_US US_PER_SECOND
#define LOCAL_FRESH_US US_PER_MS

varve_status path_outcome_unknown(const char *file, varve_error *err)
{
    return error_outcome_unknown(
        err, "the outcome of the commit is unknown, since %s may have been written", file);
}

static varve_status lost_race(const struct path_table *table, varve_error *err)
{
    return error_set(err, VARVE_CONFLICT, "another writer changed table %s first", table->name);
}

/* VARVE_OK if `file` holds `json`, durably; VARVE_EXISTS if it holds something else. */
static varve_status read_back(struct path_table *table, const char *file, struct slice json,
                              varve_error *err)
{
    struct buf stored = {0};
    varve_status rc = store_get(table->store, file, &stored, err);

    if (rc == VARVE_OK && slice_equal(buf_slice(&stored), json))
        rc = store_sync(table->store, &file, 1, err);
    else if (rc == VARVE_OK)
        rc = VARVE_EXISTS;
    buf_reset(&stored);
    return rc;
}

varve_status path_table_create_file(struct path_table *table, const char *file, struct slice json,
                                    const char *const *needed, size_t needed_count,
                                    varve_error *err)
{
    for (int attempt = 0; attempt < CREATE_ATTEMPTS; attempt++) {
        const varve_status created =
            store_create(table->store, file, json, needed, needed_count, err);

        if (created == VARVE_OK)
            return VARVE_OK;
        if (created != VARVE_EXISTS && created != VARVE_COMMIT_UNKNOWN)
            return attempt == 0 ? created : path_outcome_unknown(file, err);

        const varve_status found = read_back(table, file, json, err);
        if (found == VARVE_OK)
            return VARVE_OK;
        if (found == VARVE_EXISTS)
            return lost_race(table, err);

        /* An absent file may still be on its way. Sending the same bytes again settles that. */
        if (found != VARVE_NOT_FOUND)
            break;
    }
    return path_outcome_unknown(file, err);
}

enum lineage {
    LINEAGE_UNKNOWN,
    LINEAGE_INCLUDED,
    LINEAGE_EXCLUDED,
};

/* Whether `ours`, which was made from `base`, is among the ancestors of `newest`. */
static enum lineage find_in_lineage(const struct metadata *newest, const struct metadata *base,
                                    const struct table_version *ours)
{
    const struct metadata *next = ours->metadata;

    if (next->last_sequence_number > base->last_sequence_number && next->snapshot_count) {
        const struct snapshot *added = next->snapshots[next->snapshot_count - 1];

        for (size_t i = 0; i < newest->snapshot_count; i++) {
            if (newest->snapshots[i]->sequence_number == added->sequence_number)
                return newest->snapshots[i]->id == added->id ? LINEAGE_INCLUDED : LINEAGE_EXCLUDED;
        }
    }

    /* Two versions with one number can share a timestamp too, so a match proves nothing. */
    for (size_t i = 0; i < newest->metadata_log_count; i++) {
        const struct metadata_log_entry *entry = &newest->metadata_log[i];

        if (path_version_number(entry->file) == ours->number &&
            entry->timestamp_ms != next->last_updated_ms)
            return LINEAGE_EXCLUDED;
    }
    return LINEAGE_UNKNOWN;
}

/* Takes back a version that nothing was built on, and that no reader should find. */
static varve_status withdraw(struct path_table *table, const struct table_version *ours,
                             varve_error *err)
{
    const char *file = ours->metadata->file;
    bool intact;

    if (path_table_is_intact(table, ours, &intact, err) != VARVE_OK ||
        (intact && store_delete(table->store, file, err) != VARVE_OK))
        return path_outcome_unknown(file, err);
    return lost_race(table, err);
}

/* For a version that is the newest although its base is gone. A drop takes the hint with it, and a
 * table created since has lower versions. With neither sign, ours may be all there is of the table.
 */
static enum lineage judge_lone_version(struct path_table *table, const struct table_version *ours)
{
    struct store_listing listing = {0};
    bool has_hint = false;
    bool has_lower = false;

    if (store_list(table->store, table->metadata_folder, "v", false, &listing, NULL) != VARVE_OK)
        return LINEAGE_UNKNOWN;
    for (size_t i = 0; i < listing.count; i++) {
        const char *location = listing.objects[i].location;
        const int64_t number = path_version_number(location);

        has_hint |= strcmp(location_name(location), VERSION_HINT_NAME) == 0;
        has_lower |= number > 0 && number < ours->number;
    }
    store_listing_reset(&listing);
    return has_lower || !has_hint ? LINEAGE_EXCLUDED : LINEAGE_UNKNOWN;
}

/* Our file may be a second copy, sent after the first was pruned. Being intact would then wrongly
 * vouch for the versions after it. */
static void retire(struct path_table *table, struct table_version *ours,
                   const struct table_version *newest)
{
    ours->fingerprint = ~ours->fingerprint;
    if ((uint64_t)(newest->number - ours->number) > newest->metadata->metadata_log_count)
        status_ignore(store_delete(table->store, ours->metadata->file, NULL));
}

static varve_status confirm(struct path_table *table, const struct table_version *base,
                            struct table_version *ours, varve_error *err)
{
    const char *file = ours->metadata->file;
    struct table_version newest = {0};
    enum lineage lineage;
    bool intact;

    if (path_table_is_intact(table, base, &intact, err) != VARVE_OK)
        return path_outcome_unknown(file, err);
    if (intact)
        return VARVE_OK;

    const varve_status rc = path_table_load(table, &newest, err);
    if (rc != VARVE_OK && rc != VARVE_NOT_FOUND)
        return path_outcome_unknown(file, err);
    if (rc != VARVE_OK || strcasecmp(newest.metadata->uuid, ours->metadata->uuid) != 0)
        lineage = LINEAGE_EXCLUDED;
    else if (newest.number > ours->number)
        lineage = find_in_lineage(newest.metadata, base->metadata, ours);
    else
        lineage = judge_lone_version(table, ours);
    if (lineage == LINEAGE_INCLUDED || (lineage == LINEAGE_UNKNOWN && newest.number > ours->number))
        retire(table, ours, &newest);
    table_version_reset(&newest);

    if (lineage == LINEAGE_INCLUDED)
        return VARVE_OK;
    if (lineage == LINEAGE_EXCLUDED)
        return withdraw(table, ours, err);
    error_write(err, VARVE_COMMIT_UNKNOWN, "the versions around it have been pruned");
    return path_outcome_unknown(file, err);
}

static void write_hint(struct path_table *table, int64_t number)
{
    const char *hint = path_table_file(table, VERSION_HINT_NAME);
    char text[NUMBER_TEXT_SIZE];

    int64_format(number, text);
    if (hint)
        status_ignore(store_replace(table->store, hint, slice_of_text(text), NULL));
}

/* A hint that was held up may land in a later table of the same name, where it would look like a
 * sign of lost commits. */
static void correct_late_hint(struct path_table *table, const struct table_version *ours)
{
    struct store_listing listing = {0};
    const char *newest = NULL;
    bool intact;

    if (path_table_is_intact(table, ours, &intact, NULL) != VARVE_OK || intact ||
        store_list(table->store, table->metadata_folder, "v", false, &listing, NULL) != VARVE_OK)
        return;

    const int64_t number = path_newest_listed(&listing, &newest);
    if (newest && number < ours->number)
        write_hint(table, number);
    store_listing_reset(&listing);
}

/* Stores `next`, which has its metadata and number. `base` is NULL for a table's first version. */
static varve_status publish(struct path_table *table, const struct table_version *base,
                            struct table_version *next, const char *const *needed,
                            size_t needed_count, varve_error *err)
{
    struct buf json = {0};
    varve_status rc;

    TRY_DONE(metadata_encode(next->metadata, &json, err));
    next->fingerprint = hash_bytes(buf_slice(&json));
    next->seen_us = runtime_now_us(table->runtime);
    TRY_DONE(path_table_create_file(table, next->metadata->file, buf_slice(&json), needed,
                                    needed_count, err));
    if (base)
        TRY_DONE(confirm(table, base, next, err));

    const int64_t confirmed_us = runtime_now_us(table->runtime);
    write_hint(table, next->number);
    if (runtime_now_us(table->runtime) - confirmed_us > LATE_HINT_US)
        correct_late_hint(table, next);

done:
    if (rc != VARVE_OK)
        table_version_reset(next);
    buf_reset(&json);
    return rc;
}

static varve_status check_base(struct path_table *table, const struct table_version *base,
                               varve_error *err)
{
    const int64_t age_us = runtime_now_us(table->runtime) - base->seen_us;
    const int64_t fresh_us = store_is_remote(table->folder) ? REMOTE_FRESH_US : LOCAL_FRESH_US;
    const char *successor;
    bool intact;

    if (age_us >= 0 && age_us < fresh_us)
        return VARVE_OK;
    TRY(path_table_find_version(table, base->number + 1, &successor, err));
    if (successor)
        return lost_race(table, err);
    TRY(path_table_is_intact(table, base, &intact, err));
    return intact ? VARVE_OK : lost_race(table, err);
}

varve_status path_table_commit(struct path_table *table, const struct table_version *base,
                               const struct change *change, const char *const *new_files,
                               size_t new_file_count, struct table_version *out, varve_error *err)
{
    const char *file = path_table_version_file(table, base->number + 1);

    if (!file)
        return error_no_memory(err);
    TRY(check_base(table, base, err));
    TRY(metadata_apply(base->metadata, change, file, &out->metadata, err));
    out->number = base->number + 1;
    return publish(table, base, out, new_files, new_file_count, err);
}

varve_status path_table_name_taken(struct path_table *table, varve_error *err)
{
    struct stored_view view;
    const bool is_view = path_view_load(table, &view, NULL) == VARVE_OK;

    stored_view_reset(&view);
    return error_set(err, VARVE_EXISTS, "%s %s already exists", is_view ? "view" : "table",
                     table->name);
}

/* Version 1 of a table may have been pruned, so creating it proves nothing. */
varve_status path_table_check_vacant(struct path_table *table, bool takes_over,
                                     struct folder_survey *survey, varve_error *err)
{
    TRY(path_folder_survey(table->store, table->folder, survey, err));
    if (survey->has_versions)
        return path_table_name_taken(table, err);

    /* Not VARVE_EXISTS, on which callers go on to open the table. */
    if (survey->other_table && !takes_over)
        return error_set(err, VARVE_INVALID,
                         "table %s cannot be created: %s holds %s. Choose another name or "
                         "warehouse; `varve adopt --from` brings such a table in",
                         table->name, table->folder, survey->other_table);
    if (survey->has_hint)
        TRY(path_table_remove_hint(table, err));
    return survey->has_metadata ? path_table_remove_heads(table, err) : VARVE_OK;
}

static varve_status add_found_files(struct path_table *table, int64_t found_us,
                                    struct change *change, varve_error *err)
{
    const char *text = arena_format(&table->arena, "%" PRId64, found_us);
    struct update *updates;

    if (!text)
        return error_no_memory(err);
    TRY(ARENA_NEW(&table->arena, updates, change->update_count + 1, err));
    for (size_t i = 0; i < change->update_count; i++)
        updates[i] = change->updates[i];
    updates[change->update_count++] =
        (struct update){UPDATE_SET_PROPERTY, .property = {PROPERTY_FOUND_FILES, text}};
    change->updates = updates;
    return VARVE_OK;
}

varve_status path_table_create(struct path_table *table, const struct change *change,
                               struct table_version *out, varve_error *err)
{
    const char *file = path_table_version_file(table, 1);
    struct change whole = *change;
    struct folder_survey survey;
    char uuid[UUID_TEXT_SIZE];

    if (!file)
        return error_no_memory(err);
    TRY(path_table_check_vacant(table, false, &survey, err));
    if (survey.found_us)
        TRY(add_found_files(table, survey.found_us, &whole, err));
    runtime_uuid(table->runtime, uuid);
    TRY(metadata_create(change->uuid ? change->uuid : uuid, table->folder, &whole, file,
                        &out->metadata, err));
    out->number = 1;

    const varve_status rc = publish(table, NULL, out, NULL, 0, err);
    return rc == VARVE_CONFLICT ? path_table_name_taken(table, err) : rc;
}

varve_status path_table_enrol(struct path_table *table, const struct table_version *base,
                              const struct metadata *metadata, const char *const *new_files,
                              size_t new_file_count, varve_error *err)
{
    struct table_version next = {.number = base ? base->number + 1 : 1};
    const char *file = path_table_version_file(table, next.number);
    struct folder_survey survey;

    if (!file)
        return error_no_memory(err);
    TRY(base ? check_base(table, base, err) : path_table_check_vacant(table, true, &survey, err));
    TRY(metadata_apply(metadata, &(struct change){0}, file, &next.metadata, err));

    const varve_status rc = publish(table, base, &next, new_files, new_file_count, err);
    table_version_reset(&next);
    return rc == VARVE_CONFLICT && !base ? path_table_name_taken(table, err) : rc;
}

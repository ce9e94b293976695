/* Which tables this library may read and write.
 *
 * Two guards work together. Varve looks at the lists of features. Timelake looks only at the
 * format version, so a table that it would misread is given a version that it refuses. */
#include "table/features.h"

#include <inttypes.h>

#include "base/buf.h"
#include "base/mem.h"
#include "table/evolve.h"

static const struct format_version our_version = {0, 3, 0};
static const struct format_version guard_version = {100, 0, 0};

static bool has_buckets(const struct holdings *table)
{
    return table->contract->buckets != SETTING_NONE;
}

static bool has_further_dedup_columns(const struct holdings *table)
{
    return table->contract->dedup_key.count > table->contract->series_key.count + 1;
}

static bool has_other_dedup_rule(const struct holdings *table)
{
    return table->contract->dedup && table->contract->dedup_rule != DEDUP_LAST;
}

static bool has_year_chunks(const struct holdings *table)
{
    return table->contract->chunk == CHUNK_YEAR;
}

static bool has_delete_files(const struct holdings *table)
{
    return table->delete_files;
}

static bool has_evolved_columns(const struct holdings *table)
{
    return table->metadata && columns_have_evolved(table->metadata);
}

static bool is_v3(const struct holdings *table)
{
    return table->is_v3;
}

static bool has_row_ids(const struct holdings *table)
{
    return table->row_ids;
}

static const struct {
    const char *name;
    bool (*is_needed)(const struct holdings *table);
    bool only_for_writers;
} features[] = {
    {"buckets", has_buckets},
    {"dedup-key", has_further_dedup_columns},
    {"dedup-rule", has_other_dedup_rule},
    {FEATURE_DELETE_FILES, has_delete_files},
    {"evolved-columns", has_evolved_columns},
    {"stable-row-ids", has_row_ids, .only_for_writers = true},
    {"v3", is_v3},
    {"year-chunks", has_year_chunks},
};

static varve_status check_features(const struct name_list *list, const char *role, varve_error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        size_t known = 0;

        while (known < COUNT_OF(features) && strcmp(features[known].name, list->names[i]) != 0)
            known++;
        if (known == COUNT_OF(features))
            return error_set(err, VARVE_UNSUPPORTED,
                             "the table needs the %s feature \"%s\", which Varve %s lacks", role,
                             list->names[i], VARVE_VERSION);
    }
    return VARVE_OK;
}

varve_status contract_check_readable(const struct contract *contract, varve_error *err)
{
    const struct format_version *version = &contract->format_version;

    TRY(check_features(&contract->reader_features, "reader", err));
    if (contract->reader_features.count && memcmp(version, &guard_version, sizeof *version) == 0)
        return VARVE_OK;
    /* Before 1.0 a newer minor version may change anything; a newer patch changes nothing. */
    if (version->major == our_version.major && version->minor <= our_version.minor)
        return VARVE_OK;
    return error_set(err, VARVE_UNSUPPORTED,
                     "the table has format version %" PRIu32 ".%" PRIu32 ".%" PRIu32
                     ", and Varve %s reads up to %" PRIu32 ".%" PRIu32,
                     version->major, version->minor, version->patch, VARVE_VERSION,
                     our_version.major, our_version.minor);
}

varve_status contract_check_writable(const struct contract *contract, varve_error *err)
{
    TRY(contract_check_readable(contract, err));
    return check_features(&contract->writer_features, "writer", err);
}

varve_status features_compute(struct arena *arena, const struct holdings *holdings,
                              struct contract *out, varve_error *err)
{
    struct name_list needed = {0};
    struct name_list for_writers = {0};

    TRY(ARENA_NEW(arena, for_writers.names, COUNT_OF(features), err));
    TRY(ARENA_NEW(arena, needed.names, COUNT_OF(features), err));
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        struct name_list *list = features[i].only_for_writers ? &for_writers : &needed;

        if (features[i].is_needed(holdings))
            list->names[list->count++] = features[i].name;
    }
    out->reader_features = needed;
    out->writer_features = for_writers;
    out->format_version = needed.count ? guard_version : our_version;
    return VARVE_OK;
}

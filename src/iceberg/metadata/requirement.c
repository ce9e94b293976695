#include <inttypes.h>

#include "iceberg/metadata/update.h"

static varve_status check_number(const char *what, int64_t actual, int64_t expected,
                                 varve_error *err)
{
    if (actual == expected)
        return VARVE_OK;
    return error_set(err, VARVE_CONFLICT, "the %s changed from %" PRId64 " to %" PRId64, what,
                     expected, actual);
}

static varve_status check_ref(const struct metadata *metadata, const char *name, int64_t expected,
                              varve_error *err)
{
    const struct snapshot_ref *ref = metadata_find_ref(metadata, name);

    if ((ref ? ref->snapshot_id : SNAPSHOT_NONE) == expected)
        return VARVE_OK;
    return error_set(err, VARVE_CONFLICT, "the branch or tag \"%s\" has moved", name);
}

static varve_status check(const struct metadata *metadata, const struct requirement *requirement,
                          varve_error *err)
{
    const int64_t number = requirement->number;

    switch (requirement->kind) {
    case REQUIRE_TABLE_UUID:
        if (strcasecmp(metadata->uuid, requirement->text) != 0)
            return error_set(err, VARVE_CONFLICT, "the table was replaced by another of its name");
        return VARVE_OK;
    case REQUIRE_REF_SNAPSHOT:
        return check_ref(metadata, requirement->text, number, err);
    case REQUIRE_LAST_COLUMN_ID:
        return check_number("last column id", metadata->last_column_id, number, err);
    case REQUIRE_CURRENT_SCHEMA:
        return check_number("current schema", metadata->schema->id, number, err);
    case REQUIRE_LAST_PARTITION_ID:
        return check_number("last partition id", metadata->last_partition_id, number, err);
    case REQUIRE_DEFAULT_SPEC:
        return check_number("partition spec", metadata->spec->id, number, err);
    case REQUIRE_DEFAULT_SORT_ORDER:
        return check_number("sort order", metadata->sort_order->id, number, err);
    }
    return error_set(err, VARVE_INVALID, "unknown requirement %d", (int)requirement->kind);
}

varve_status requirements_check(const struct metadata *metadata,
                                const struct requirement *requirements, size_t count,
                                varve_error *err)
{
    for (size_t i = 0; i < count; i++)
        TRY(check(metadata, &requirements[i], err));
    return VARVE_OK;
}

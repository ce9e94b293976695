/* What a client may make of a table's metadata. The rules compare two versions, so they hold by
 * whichever updates the one became the other. */
#include <inttypes.h>
#include <strings.h>

#include "base/mem.h"
#include "iceberg/metadata/name_mapping.h"
#include "rest/rest.h"
#include "rollup/rollup.h"
#include "store/location.h"
#include "table/clock.h"
#include "table/columns.h"

/* A later snapshot would date all of the table's next commits. */
#define MOST_AHEAD_MS (10 * CLOCK_SKEW_MS)

/* Leaves later commits all the ids that they can use. */
#define HIGHEST_ROW_ID (INT64_MAX / 2)
#define HIGHEST_ID (INT32_MAX / 2)

bool rest_name_is_reserved(const char *name)
{
    static const char *const prefixes[] = {"varve.", "timelake.", "line-protocol."};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

static varve_status refuse_reserved(const char *what, const char *name, varve_error *err)
{
    return error_set(err, VARVE_INVALID, "the %s \"%s\" is Varve's, and only Varve may change it",
                     what, name);
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static varve_status check_property(const varve_property *property, const char *folder,
                                   varve_error *err)
{
    const char *name = property->name;

    if (rest_name_is_reserved(name))
        return refuse_reserved("property", name, err);
    if (strncmp(name, "write.", strlen("write.")) != 0)
        return VARVE_OK;
    if (ends_with(name, "location-provider.impl"))
        return error_set(err, VARVE_INVALID, "%s could put files outside the table's folder", name);
    if (ends_with(name, ".path") && !location_same(property->value, folder))
        return rest_check_inside(folder, property->value, name, err);
    return VARVE_OK;
}

static varve_status check_properties(const struct metadata *base, const struct metadata *next,
                                     varve_error *err)
{
    for (size_t i = 0; i < next->properties.count; i++) {
        const varve_property *property = &next->properties.items[i];
        const char *old = properties_get(&base->properties, property->name);

        if (!old || strcmp(old, property->value) != 0)
            TRY(check_property(property, next->location, err));
    }
    for (size_t i = 0; i < base->properties.count; i++) {
        const char *name = base->properties.items[i].name;

        if (rest_name_is_reserved(name) && !properties_get(&next->properties, name))
            return refuse_reserved("property", name, err);
    }
    return VARVE_OK;
}

/* Whether each of Varve's tags in `one` is the same in `other`. */
static varve_status check_tags(const struct metadata *one, const struct metadata *other,
                               varve_error *err)
{
    for (const struct snapshot_ref *ref = one->refs; ref < one->refs + one->ref_count; ref++) {
        const struct snapshot_ref *twin = metadata_find_ref(other, ref->name);

        if (rest_name_is_reserved(ref->name) &&
            (!twin || twin->snapshot_id != ref->snapshot_id || twin->is_tag != ref->is_tag ||
             twin->max_ref_age_ms != ref->max_ref_age_ms))
            return refuse_reserved("tag", ref->name, err);
    }
    return VARVE_OK;
}

static varve_status check_snapshot(const struct snapshot *snapshot, const struct metadata *next,
                                   int64_t now_ms, varve_error *err)
{
    for (size_t i = 0; i < snapshot->summary.count; i++) {
        if (rest_name_is_reserved(snapshot->summary.items[i].name))
            return refuse_reserved("summary key", snapshot->summary.items[i].name, err);
    }
    if (snapshot->timestamp_ms < 0 || snapshot->timestamp_ms - MOST_AHEAD_MS > now_ms)
        return error_set(err, VARVE_INVALID,
                         "the time of snapshot %" PRId64 " is wrong; check the client's clock",
                         snapshot->id);
    if (snapshot->parent_id == snapshot->id || snapshot->id < 0)
        return error_set(err, VARVE_INVALID, "a snapshot cannot have the id %" PRId64,
                         snapshot->id);
    if (snapshot->schema_id >= 0 && !metadata_find_schema(next, snapshot->schema_id))
        return error_set(err, VARVE_INVALID, "there is no schema %d", snapshot->schema_id);

    const struct snapshot *parent = metadata_find_snapshot(next, snapshot->parent_id);
    if (parent && parent->sequence_number > snapshot->sequence_number)
        return error_set(err, VARVE_INVALID, "snapshot %" PRId64 " is older than its parent",
                         snapshot->id);
    return VARVE_OK;
}

static varve_status check_snapshots(const struct rest_call *call, const struct metadata *base,
                                    const struct metadata *next, varve_error *err)
{
    int64_t added = 0;

    for (size_t i = 0; i < next->snapshot_count; i++) {
        const struct snapshot *snapshot = next->snapshots[i];
        const struct snapshot *old = metadata_find_snapshot(base, snapshot->id);

        if (old == snapshot)
            continue;
        if (old)
            return error_set(err, VARVE_INVALID, "snapshot id %" PRId64 " is taken", old->id);
        TRY(check_snapshot(snapshot, next, MAX(call->now_ms, base->last_updated_ms), err));
        added++;
    }

    /* Batch ids and last values follow a table by consecutive sequence numbers. */
    const int64_t most = base->schema ? base->last_sequence_number + added : HIGHEST_ID;
    if (next->last_sequence_number > most)
        return error_set(err, VARVE_INVALID, "sequence number %" PRId64 " skips some",
                         next->last_sequence_number);
    if (next->next_row_id > MAX(base->next_row_id, HIGHEST_ROW_ID))
        return error_set(err, VARVE_INVALID, "the row ids are out of range");
    if (next->last_updated_ms - MOST_AHEAD_MS > MAX(call->now_ms, base->last_updated_ms))
        return error_set(err, VARVE_INVALID, "the table's time is ahead; check the client's clock");

    /* An expiry that was planned before a rollback. */
    if (base->snapshot && !next->snapshot && !metadata_find_snapshot(next, base->snapshot->id))
        return error_set(err, VARVE_CONFLICT, "the current snapshot cannot be removed");
    TRY(check_tags(base, next, err));
    return check_tags(next, base, err);
}

static varve_status check_types(const struct metadata *base, const struct type *type,
                                varve_error *err)
{
    for (const struct field *field = type->fields; field < type->fields + type->field_count;
         field++) {
        const struct field *old = metadata_find_field(base, field->id);

        if (old && (type_is_nested(&old->type) ? old->type.kind != field->type.kind
                                               : !type_widens_to(&old->type, &field->type)))
            return error_set(err, VARVE_INVALID,
                             "the stored values of \"%s\" could not be read as its new type",
                             field->name);
        TRY(check_types(base, &field->type, err));
    }
    return VARVE_OK;
}

static varve_status check_used(const struct metadata *next, int32_t id, const char *user,
                               varve_error *err)
{
    if (type_find_nested_id(&next->schema->type, id))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the %s needs field %d, which the schema lacks", user, id);
}

static varve_status check_definitions(const struct rest_call *call, const struct metadata *base,
                                      const struct metadata *next, varve_error *err)
{
    const struct type *schema = &next->schema->type;

    if (next->last_column_id > MAX(base->last_column_id, HIGHEST_ID) ||
        next->last_partition_id > MAX(base->last_partition_id, HIGHEST_ID) ||
        (next->sort_order_count > base->sort_order_count &&
         next->sort_orders[next->sort_order_count - 1]->id > HIGHEST_ID))
        return error_set(err, VARVE_INVALID, "the id of a field or a sort order is out of range");
    if (next->schema == base->schema && next->spec == base->spec &&
        next->sort_order == base->sort_order)
        return VARVE_OK;
    TRY(rest_check_columns(call, base->schema ? &base->schema->type : NULL, schema, err));
    TRY(columns_check_names(schema, err));
    TRY(columns_check_version(schema, next->format_version, err));
    for (size_t i = 0; i < next->schema->identifier_count; i++)
        TRY(check_used(next, next->schema->identifier_ids[i], "primary key", err));
    for (size_t i = 0; i < next->spec->field_count; i++)
        TRY(check_used(next, next->spec->fields[i].source_id, "partition spec", err));
    for (size_t i = 0; i < next->sort_order->field_count; i++)
        TRY(check_used(next, next->sort_order->fields[i].source_id, "sort order", err));

    /* REPLACE TABLE starts again, with any types. */
    const bool keeps_rows = next->snapshot && base->snapshot &&
                            (next->snapshot->parent_id != SNAPSHOT_NONE ||
                             metadata_find_snapshot(base, next->snapshot->id));
    return keeps_rows ? check_types(base, schema, err) : VARVE_OK;
}

static varve_status check_kept(const struct table_state *base, int position,
                               const struct metadata *next, varve_error *err)
{
    const struct field *old = &base->schema->fields[position];
    const struct type *schema = &next->schema->type;
    const int kept = type_find_id(schema, old->id);

    if (kept >= 0 && type_widens_to(&old->type, &schema->fields[kept].type))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the table's contract needs the column \"%s\"", old->name);
}

static bool is_in_key(const struct table_state *base, int32_t id)
{
    for (size_t i = 0; i < base->columns.sort_count; i++) {
        if (base->schema->fields[base->columns.sort[i]].id == id)
            return true;
    }
    return false;
}

static varve_status check_contract(const struct table_state *base, const struct metadata *next,
                                   varve_error *err)
{
    const bool moves_copies = base->contract.dedup && next->spec != base->metadata->spec;

    if (is_rollup(base->metadata))
        return error_set(err, VARVE_INVALID, "a rollup follows its source; change that");
    for (size_t i = 0; i < base->columns.sort_count; i++)
        TRY(check_kept(base, base->columns.sort[i], next, err));
    if (base->columns.ingest != COLUMN_NONE)
        TRY(check_kept(base, base->columns.ingest, next, err));
    for (size_t i = 0; moves_copies && i < next->spec->field_count; i++) {
        if (!is_in_key(base, next->spec->fields[i].source_id))
            return error_set(err, VARVE_INVALID, "the partition \"%s\" is outside the dedup key",
                             next->spec->fields[i].name);
    }
    return VARVE_OK;
}

/* Opens it as a new process would, and asks whether its rollups can follow. */
static varve_status check_opens(struct rest_call *call, const struct table_state *base,
                                const struct metadata *next, varve_error *err)
{
    const struct name_mapping *mapping;
    struct table_version version = {0};
    struct table_state *state = NULL;
    struct memo *memo = NULL;
    struct buf text = {0};
    varve_status rc;

    TRY_DONE(metadata_encode(next, &text, err));
    TRY_DONE(metadata_parse(buf_slice(&text), NULL, &version.metadata, err));
    TRY_DONE(memo_new(&memo, err));
    TRY_DONE(table_state_new(store_runtime(call->store), call->store, memo, &version, &state, err));
    TRY_DONE(table_state_check_writable(state, err));
    TRY_DONE(name_mapping_load(&call->arena, next, &mapping, err));
    if (base && next->schema != base->metadata->schema)
        rc = rollups_check_change(call->upkeep->warehouse, base, state, err);
done:
    table_state_release(state);
    memo_release(memo);
    table_version_reset(&version);
    buf_reset(&text);
    return rc == VARVE_CORRUPT || rc == VARVE_NOT_FOUND ? error_recode(err, VARVE_INVALID) : rc;
}

varve_status rest_admit(struct rest_call *call, const struct table_state *base,
                        const struct metadata *next, varve_error *err)
{
    static const struct metadata nothing = {0};
    const struct metadata *before = base ? base->metadata : &nothing;
    const char *folder = base ? before->location : call->folder;

    if (!location_same(next->location, folder))
        return error_set(err, VARVE_INVALID, "the location of %s must be %s", call->name, folder);
    TRY(check_properties(before, next, err));
    TRY(check_snapshots(call, before, next, err));
    if (base)
        TRY(check_contract(base, next, err));
    TRY(check_definitions(call, before, next, err));
    return check_opens(call, base, next, err);
}

/* Which table gets a parcel: the one that it was checked against, under whatever name. Only if that
 * is nowhere in its warehouse does the table that has taken the writer's name get it. */
#include "iceberg/catalog/path_mark.h"
#include "ingest/writer.h"
#include "table/renamed.h"

/* A table that is being renamed is sealed once its copy is there. */
static bool takes(const struct metadata *metadata, const struct shape *shape)
{
    return renamed_is_same(metadata, shape->uuid) &&
           !properties_get(&metadata->properties, PROPERTY_DROPPING);
}

/* Leaves `*out` NULL if there is none. Tables that are damaged or have gone are passed over. */
static varve_status search(struct warehouse *warehouse, const struct shape *shape,
                           struct table **out, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(warehouse);
    struct table_names names;
    varve_status rc = warehouse_list(warehouse, &names, err);

    for (size_t i = 0; i < names.count && rc == VARVE_OK && !*out; i++) {
        struct table_version version;

        rc = catalog->load(catalog, names.names[i], &version, err);
        if (rc == VARVE_OK && takes(version.metadata, shape))
            rc = warehouse_open_table(warehouse, names.names[i], out, err);
        else if (rc != VARVE_IO && rc != VARVE_NO_MEMORY)
            rc = VARVE_OK;
        table_version_reset(&version);
    }
    table_names_reset(&names);
    return rc;
}

/* The table that has the writer's name. */
static varve_status open_named(struct writer *writer, const struct shape *shape, struct table **out,
                               bool *is_right, varve_error *err)
{
    struct table_state *state;

    TRY(writer_follow_table(writer, TABLE_AGE_ANY, err));
    TRY(writer_table(writer, out, err));
    TRY(table_current(*out, TABLE_AGE_ANY, &state, err));
    *is_right = takes(state->metadata, shape);
    table_state_release(state);
    return VARVE_OK;
}

void writer_forget_detour(struct writer *writer)
{
    shape_release(writer->detour_shape);
    table_release(writer->detour);
    writer->detour_shape = NULL;
    writer->detour = NULL;
}

varve_status writer_destination(struct writer *writer, struct shape *shape, struct table **out,
                                varve_error *err)
{
    struct warehouse *warehouse = writer->upkeep.warehouse;
    struct table *named = NULL;
    bool is_right = false;
    varve_error absence;
    varve_status rc;

    *out = NULL;

    /* Before any file is written where the warehouse should be. */
    TRY(catalog_check_pin(warehouse_catalog(warehouse), err));
    if (writer->detour && strcmp(writer->detour_shape->uuid, shape->uuid) == 0) {
        *out = table_retain(writer->detour);
        return VARVE_OK;
    }
    rc = open_named(writer, shape, &named, &is_right, &absence);
    if (is_right) {
        *out = named;
        return VARVE_OK;
    }

    const bool has_named = rc == VARVE_OK;
    TRY_DONE(has_named || rc == VARVE_NOT_FOUND ? search(warehouse, shape, out, err)
                                                : error_copy(err, &absence));
    if (!*out && !has_named)
        TRY_DONE(error_copy(err, &absence));
    if (!*out)
        *out = table_retain(named);
    writer_forget_detour(writer);
    writer->detour_shape = shape_retain(shape);
    writer->detour = table_retain(*out);
done:
    table_release(named);
    return rc;
}

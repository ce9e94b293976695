#include "sql/scan/changes.h"

#include <inttypes.h>

#include "base/mem.h"
#include "column/arrow/schema.h"
#include "varve/feed.h"

/* Long stretches of a feed may give no rows. */
static bool goes_on(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const varve_sql *sql = context;

    (void)stage;
    (void)done;
    (void)total;
    return !atomic_load(&sql->interrupted);
}

/* The usual pin may be older than `since`, and the feed would then run backwards. This one is
 * fresh, and still the same for all calls in a statement. An empty table has none. */
static varve_status pin_end(const struct binding *binding, struct arena *arena, const char **until,
                            varve_error *err)
{
    const char *name = arena_format(arena, "%s" PIN_AT_VERSION "main", binding->table);
    const struct pin *pin;
    const varve_status rc = name ? tables_pin(binding->sql, name, &pin, err) : error_no_memory(err);

    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
    *until = arena_format(arena, "%" PRId64, varve_view_snapshot_id(pin->view));
    return *until ? VARVE_OK : error_no_memory(err);
}

/* The caller closes `*scan` whatever happens. */
static varve_status open_scan(const struct binding *binding, const struct pin *pin,
                              struct arena *arena, varve_scan **scan, struct type *columns,
                              varve_error *err)
{
    const varve_progress progress = {goes_on, binding->sql};
    varve_changes_options options = {sizeof options, binding->since, binding->until};
    struct ArrowSchema schema;
    varve_changes *changes;

    if (!options.until)
        TRY(pin_end(binding, arena, &options.until, err));
    TRY(varve_changes_open(pin->table, &options, &changes, err));

    varve_status rc = varve_changes_scan(changes, &progress, scan, err);
    varve_changes_close(changes);
    TRY(rc);
    TRY(varve_scan_schema(*scan, &schema, err));
    rc = arrow_schema_import(arena, &schema, ARROW_FOR_DATA, columns, err);
    schema.release(&schema);
    return rc;
}

varve_status changes_bind(struct binding *binding, const struct pin *pin, varve_error *err)
{
    varve_scan *scan = NULL;
    struct type columns;
    const varve_status rc = open_scan(binding, pin, &binding->arena, &scan, &columns, err);

    varve_scan_close(scan);
    TRY(rc);
    TRY(ARENA_NEW(&binding->arena, binding->columns, columns.field_count, err));
    for (size_t i = 0; i < columns.field_count; i++)
        binding->columns[binding->column_count++].field = columns.fields[i];
    binding->takes_filters = binding->may_be_direct = false;
    return VARVE_OK;
}

varve_status changes_open(const struct binding *binding, const struct pin *pin, varve_scan **out,
                          varve_error *err)
{
    struct arena arena = {0};
    struct type columns;
    varve_status rc;

    TRY_DONE(open_scan(binding, pin, &arena, out, &columns, err));

    bool is_same = columns.field_count == binding->column_count;
    for (size_t i = 0; is_same && i < columns.field_count; i++)
        is_same = strcmp(columns.fields[i].name, binding->columns[i].field.name) == 0 &&
                  type_equal(&columns.fields[i].type, &binding->columns[i].field.type);
    if (!is_same)
        rc = error_set(err, VARVE_CONFLICT,
                       "the columns of %s have changed; prepare the statement again",
                       binding->table);
done:
    arena_reset(&arena);
    return rc;
}

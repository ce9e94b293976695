/* Adopting and copying tables. */
#include "api/table.h"
#include "base/mem.h"
#include "migrate/migrate.h"
#include "store/location.h"

static varve_status resolve_name(const char *name, char **out, varve_error *err)
{
    TRY(lake_check_name(name, err));
    return table_name_resolve(name, out, err);
}

/* Any other failure would tell the caller that nothing has changed. */
static varve_status end_report(struct json_writer *json, bool has_committed, char **report,
                               varve_error *err)
{
    json_end_object(json);

    const varve_status rc = report ? buf_take_text(json->out, report, err) : VARVE_OK;
    if (rc == VARVE_OK || !has_committed)
        return rc;
    return error_set(err, VARVE_COMMIT_UNKNOWN, "it is done, but memory ran out for the report");
}

varve_status varve_table_adopt(varve_lake *lake, const char *name,
                               const varve_adopt_options *options, char **report, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    bool is_delta = false;
    varve_adopt_options own;
    char *full_name = NULL;
    char *from = NULL;
    varve_status rc;

    if (report)
        *report = NULL;
    TRY(options_read(options, &own, sizeof own, err));
    TRY(resolve_name(name, &full_name, err));
    if (own.copy && own.no_copy)
        TRY_DONE(error_set(err, VARVE_INVALID, "its files cannot be both copied and shared"));
    if (own.from ? !*own.from : own.copy)
        TRY_DONE(error_set(err, VARVE_INVALID, "the location to adopt from is missing"));
    if (own.from) {
        TRY_DONE(location_canonical(own.from, &from, err));
        TRY_DONE(store_check_not_mirrored(lake->store, from, err));
        TRY_DONE(migrate_is_delta(lake->store, &lake->runtime, from, &is_delta, err));
    }

    const struct destination to = {&lake->runtime, lake->store, lake->warehouse, full_name,
                                   &own.progress};
    json_begin_object(&json);
    json_member_text(&json, "table", full_name);
    json_member_text(&json, "source_kind", is_delta ? "delta" : "iceberg");
    json_member_bool(&json, "dry_run", own.dry_run);
    TRY_DONE(migrate_adopt(&to, from, is_delta, &own, &json, err));
    rc = end_report(&json, !own.dry_run, report, err);
done:
    if (rc != VARVE_OK)
        error_prefix(err, "adopt %s", full_name);
    buf_reset(&text);
    mem_free(from);
    mem_free(full_name);
    return rc;
}

varve_status varve_table_copy(varve_lake *from, const char *name, varve_lake *to,
                              const varve_copy_options *options, char **report, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    struct table_state *state = NULL;
    varve_table *table = NULL;
    varve_copy_options own;
    char *full_name = NULL;
    varve_status rc;

    if (report)
        *report = NULL;
    TRY(options_read(options, &own, sizeof own, err));
    TRY(resolve_name(own.name ? own.name : name, &full_name, err));
    TRY_DONE(varve_table_open(from, name, &table, err));
    TRY_DONE(table_current(table->table, TABLE_AGE_FRESH, &state, err));

    const struct destination target = {&to->runtime, to->store, to->warehouse, full_name,
                                       &own.progress};
    json_begin_object(&json);
    json_member_text(&json, "table", full_name);
    TRY_DONE(migrate_copy(state, &target, &json, err));
    rc = end_report(&json, true, report, err);
done:
    if (rc != VARVE_OK)
        error_prefix(err, "copy to %s in %s", full_name, to->location);
    table_state_release(state);
    varve_table_close(table);
    buf_reset(&text);
    mem_free(full_name);
    return rc;
}

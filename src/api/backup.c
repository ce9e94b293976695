#include "migrate/backup.h"
#include "api/lake.h"
#include "base/hash.h"
#include "base/mem.h"
#include "store/location.h"

varve_status varve_lake_backup(varve_lake *from, varve_lake *to,
                               const varve_backup_options *options, char **report, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    varve_backup_options own;
    char *source = NULL;
    char *target = NULL;
    varve_status rc;

    if (report)
        *report = NULL;
    TRY(options_read(options, &own, sizeof own, err));
    for (size_t i = 0; i < own.name_count; i++)
        TRY(lake_check_name(own.names ? own.names[i] : NULL, err));
    TRY_DONE(location_resolve(from->location, &source, err));
    TRY_DONE(location_resolve(to->location, &target, err));
    if (location_same(source, target) || location_is_under(source, target) ||
        location_is_under(target, source))
        TRY_DONE(error_set(err, VARVE_INVALID, "neither warehouse may lie within the other"));

    const struct backup backup = {from->warehouse, &to->upkeep, hash_bytes(slice_of_text(target)),
                                  &own};
    json_begin_object(&json);
    rc = migrate_backup(&backup, &json, err);
    json_end_object(&json);
    if (report && buf_take_text(&text, report, NULL) != VARVE_OK && rc == VARVE_OK)
        rc = error_no_memory(err);
done:
    if (rc != VARVE_OK)
        error_prefix(err, "back up %s to %s", from->location, to->location);
    buf_reset(&text);
    mem_free(source);
    mem_free(target);
    return rc;
}

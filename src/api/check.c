#include "maintain/check.h"

#include "api/handles.h"
#include "base/json_writer.h"
#include "base/mem.h"
#include "varve/maintain.h"

static varve_status format_report(const char *name, const struct check_report *report, char **out,
                                  varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    json_begin_object(&json);
    json_member_text(&json, "table", name);
    json_member_bool(&json, "ok", report->problem_count == 0);
    json_member_int(&json, "snapshots", (int64_t)report->snapshots);
    json_member_int(&json, "manifests", (int64_t)report->manifests);
    json_member_int(&json, "files", (int64_t)report->files);
    json_member_int(&json, "rows", (int64_t)report->rows);
    json_member_int(&json, "bytes", (int64_t)report->bytes);
    json_member_int(&json, "problem_count", (int64_t)report->problem_count);
    json_member_array(&json, "problems");
    for (size_t i = 0; i < MIN(report->problem_count, CHECK_PROBLEMS_KEPT); i++) {
        json_begin_object(&json);
        json_member_scrubbed(&json, "object", report->problems[i].object);
        json_member_scrubbed(&json, "problem", report->problems[i].text);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);

    const varve_status rc = buf_take_text(&text, out, err);
    buf_reset(&text);
    return rc;
}

varve_status varve_table_check(varve_table *table, const varve_check_options *given, char **report,
                               varve_error *err)
{
    struct check_report found = {0};
    varve_check_options own;
    varve_status rc;

    if (report)
        *report = NULL;
    TRY_DONE(options_read(given, &own, sizeof own, err));
    TRY_DONE(check_table(table->lake->warehouse, table->table, &own.progress, &found, err));
    if (report)
        rc = format_report(table->table->name, &found, report, err);
    else if (found.problem_count)
        rc = error_set(err, VARVE_CORRUPT, "%s: %s", found.problems[0].object,
                       found.problems[0].text);
done:
    check_report_reset(&found);
    return rc;
}

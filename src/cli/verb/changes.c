/* changes: prints the change feed, and keeps its consumers. */
#include <errno.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "cli/render/output.h"
#include "cli/render/report.h"
#include "cli/terminal.h"

#define POLL_NS 500000000

struct printer {
    struct output_options output;
    varve_changes_options options;
    bool has_printed;
    struct text names; /* Of the columns that were printed last. */
    int64_t position;
    int64_t snapshot_id;
    char since[VARVE_TEXT_SIZE];
};

/* CSV has its header again only if the columns have changed. */
static varve_status note_columns(struct printer *self, const varve_scan *scan, varve_error *err)
{
    struct ArrowSchema schema;
    struct text names = {0};

    TRY(varve_scan_schema(scan, &schema, err));
    for (int64_t i = 0; i < schema.n_children; i++)
        text_add_format(&names, "%s\n", schema.children[i]->name);
    schema.release(&schema);
    self->output.continues = strcmp(text_string(&names), text_string(&self->names)) == 0;
    text_reset(&self->names);
    self->names = names;
    return VARVE_OK;
}

/* What has been acknowledged never comes again, so it must be safe first. Only files can sync. */
static varve_status flush_output(bool syncs, varve_error *err)
{
    if (fflush(stdout) != 0 || ferror(stdout) ||
        (syncs && fsync(STDOUT_FILENO) != 0 && errno != EINVAL && errno != ENOTSUP))
        return fail(err, VARVE_IO, "write the changes: %s", strerror(errno));
    return VARVE_OK;
}

static varve_status print_changes(struct printer *self, varve_changes *changes, varve_error *err)
{
    const varve_progress progress = progress_begin();
    struct ArrowArrayStream stream;
    varve_scan *scan;
    varve_status rc;

    TRY(varve_changes_scan(changes, &progress, &scan, err));
    TRY_DONE(note_columns(self, scan, err));
    TRY_DONE(varve_scan_stream(scan, &stream, err));
    TRY_DONE(output_stream(&stream, &self->output, err));
    TRY_DONE(flush_output(self->options.consumer != NULL, err));
done:
    varve_scan_close(scan);
    return rc;
}

static varve_status catch_up(struct printer *self, varve_table *table, bool *has_more,
                             varve_error *err)
{
    varve_changes *changes;
    varve_status rc = VARVE_OK;

    TRY(varve_changes_open(table, &self->options, &changes, err));
    *has_more = varve_changes_has_more(changes);
    if (self->has_printed && varve_changes_position(changes) == self->position &&
        varve_changes_snapshot_id(changes) == self->snapshot_id)
        goto done;
    TRY_DONE(print_changes(self, changes, err));
    self->has_printed = true;
    self->position = varve_changes_position(changes);
    self->snapshot_id = varve_changes_snapshot_id(changes);
    if (self->options.consumer) {
        rc = varve_changes_acknowledge(changes, err);
    } else {
        snprintf(self->since, sizeof self->since, "%" PRId64, self->snapshot_id);
        self->options.since = self->since;
    }
done:
    varve_changes_close(changes);
    return rc;
}

static varve_status read_options(struct call *call, struct printer *self, varve_error *err)
{
    const char *hold = call_value(call, "hold");
    enum output_format *format = &self->output.format;

    self->options =
        (varve_changes_options){sizeof self->options, call_value(call, "since"),
                                call_value(call, "until"), call_value(call, "consumer")};
    TRY(output_options_read(call, &self->output, err));
    self->output.max_rows = 0;
    if (!call_has(call, "format") && !call_has(call, "json"))
        *format = FORMAT_JSONL;
    if (*format == FORMAT_CHART || *format == FORMAT_SVG)
        return usage_error(call, err, "changes cannot be drawn");
    if (call_has(call, "follow") && *format != FORMAT_JSONL && *format != FORMAT_CSV)
        return usage_error(call, err, "--follow prints jsonl or csv");
    if (call_has(call, "follow") && self->options.until)
        return usage_error(call, err, "--follow takes no --until");
    if (hold && varve_parse_duration(hold, &self->options.hold_us, err) != VARVE_OK)
        return usage_error(call, err, "%s", err->message);
    return hold && !self->options.hold_us ? usage_error(call, err, "--hold cannot be 0") : VARVE_OK;
}

static varve_status print_feed(struct call *call, varve_table *table, varve_error *err)
{
    struct printer printer = {0};
    bool has_more;
    varve_status rc;

    TRY(read_options(call, &printer, err));
    interrupt_arm();
    do {
        TRY_DONE(catch_up(&printer, table, &has_more, err));
        if (!has_more && call_has(call, "follow"))
            nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    } while (has_more || (call_has(call, "follow") && !interrupt_pending()));
done:
    text_reset(&printer.names);
    return rc;
}

static varve_status list_consumers(struct call *call, varve_table *table, varve_error *err)
{
    char *text;

    TRY(varve_table_consumers(table, &text, err));
    if (call_has(call, "json") || strcmp(text, "[]") != 0)
        return report_show(text, call_has(call, "json"), err);
    varve_free(text);
    say("%s has no consumers.", varve_table_name(table));
    return VARVE_OK;
}

static varve_status drop_consumer(struct call *call, varve_table *table, varve_error *err)
{
    TRY(varve_table_drop_consumer(table, call_value(call, "consumer"), err));
    say("Dropped the consumer %s.", call_value(call, "consumer"));
    return VARVE_OK;
}

static varve_status run_changes(struct call *call, varve_error *err)
{
    if (call_has(call, "list") + call_has(call, "drop") + call_has(call, "follow") > 1)
        return usage_error(call, err, "give only one of --list, --drop and --follow");
    if (call_has(call, "drop") && !call_has(call, "consumer"))
        return usage_error(call, err, "--drop needs --consumer");
    if (call_has(call, "list"))
        return with_table(call, list_consumers, err);
    return with_table(call, call_has(call, "drop") ? drop_consumer : print_feed, err);
}

static const struct flag changes_flags[] = {
    {"consumer", "NAME", "Go on from this consumer's last run; its first gives every row"},
    {"hold", "DURATION", "How long the table waits for the consumer's next run (7d)"},
    {"since", "SNAPSHOT", "Without a consumer: start after this id, tag or time"},
    {"until", "SNAPSHOT", "Without a consumer: end there"},
    {"follow", NULL, "Keep printing changes as they are committed"},
    {"format", "jsonl|csv|json|table", "How to print rows"},
    {"json", NULL, "The same as --format json"},
    {"raw", NULL, "Write CSV with no guard on text that a spreadsheet would run"},
    {"list", NULL, "List the table's consumers"},
    {"drop", NULL, "Forget the consumer, and let its snapshots expire"},
    {0},
};

const struct verb changes_verb = {
    .name = "changes",
    .arguments = "TABLE",
    .summary = "Print a table's upserts and deletes, in commit order",
    .examples = "varve changes plant.sensor --consumer etl\n"
                "varve changes plant.sensor --consumer etl --drop",
    .min_arguments = 1,
    .max_arguments = 1,
    .flags = {changes_flags},
    .run = run_changes,
};

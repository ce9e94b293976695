#include "cli/verb/contract_flags.h"

const struct flag contract_flags[] = {
    {"time-column", "COLUMN", "The time of a row; DATE,TIME joins two columns of a file"},
    {"no-time-column", NULL, "Make a plain table"},
    {"series-key", "A,B", "The columns that tell one series from another"},
    {"chunk", "hour|day|month|year", "The span of time in one partition"},
    {"retention", "DURATION", "How long rows are kept, such as 90d"},
    {"dedup", "last|first|merge|none", "Which copy of a row counts"},
    {"dedup-key", "A,B,C", "The columns that make two rows copies"},
    {"primary-key", "A,B", "Make a plain table in which these columns identify a row"},
    {"no-ingest-time", NULL, "Leave out the column _ingest_ts"},
    {"other-times", "A,B", "Further time columns"},
    {"rows-per-day", "N", "The expected volume, from which the chunk is chosen"},
    {"buckets", "N", "Spread series over this many partitions"},
    {"prop", "NAME=VALUE", "Any other setting or table property", true},
    {0},
};

varve_status contract_flags_read(struct call *call, struct settings *settings, varve_error *err)
{
    if (call_has(call, "time-column") && call_has(call, "no-time-column"))
        return usage_error(call, err, "--time-column and --no-time-column rule each other out");
    for (const struct flag *flag = contract_flags; flag->name; flag++) {
        if (flag->value && !flag->repeats && call_has(call, flag->name))
            settings_add(settings, flag->name, call_value(call, flag->name));
    }
    if (call_has(call, "no-time-column"))
        settings_add(settings, "time-column", "none");
    if (call_has(call, "no-ingest-time"))
        settings_add(settings, "ingest-time", "false");
    return call_settings(call, "prop", settings, err);
}

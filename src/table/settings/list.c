#include "base/limits.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "table/settings/settings.h"

static const struct setting_choice chunks[] = {
    {"hour", CHUNK_HOUR},
    {"1h", CHUNK_HOUR},
    {"1 hour", CHUNK_HOUR},
    {"day", CHUNK_DAY},
    {"1d", CHUNK_DAY},
    {"1 day", CHUNK_DAY},
    {"24h", CHUNK_DAY},
    {"month", CHUNK_MONTH},
    {"1 month", CHUNK_MONTH},
    {"year", CHUNK_YEAR},
    {"1y", CHUNK_YEAR},
    {"1 year", CHUNK_YEAR},
    {NULL, 0},
};

static const struct setting_choice dedup_rules[] = {
    {"last", DEDUP_LAST},
    {"first", DEDUP_FIRST},
    {"merge", DEDUP_MERGE},
    {NULL, 0},
};

static const struct setting_choice dedup_strategies[] = {
    {"merge", DEDUP_STRATEGY_MERGE},
    {"keys-first", DEDUP_STRATEGY_KEYS_FIRST},
    {"keys_first", DEDUP_STRATEGY_KEYS_FIRST},
    {NULL, 0},
};

/* Timelake reads this property too, and knows the binary form only by the name "arrow". */
static const struct setting_choice head_formats[] = {
    {"arrow", HEAD_BINARY},
    {"binary", HEAD_BINARY},
    {"json", HEAD_JSON},
    {"none", HEAD_NONE},
    {NULL, 0},
};

static const struct setting_choice pushdowns[] = {
    {"auto", PUSHDOWN_AUTO},
    {"true", PUSHDOWN_ON},
    {"false", PUSHDOWN_OFF},
    {NULL, 0},
};

static const struct setting_choice backgrounds[] = {
    {"auto", BACKGROUND_AUTO},
    {"true", BACKGROUND_ALWAYS},
    {"false", BACKGROUND_NEVER},
    {NULL, 0},
};

static const struct setting_choice storage_formats[] = {
    {"compact", STORAGE_COMPACT},
    {"legacy", STORAGE_LEGACY},
    {NULL, 0},
};

static const struct setting_choice codecs[] = {
    {"zstd", COMPRESSION_ZSTD},         {"lz4", COMPRESSION_LZ4},   {"lz4_raw", COMPRESSION_LZ4},
    {"snappy", COMPRESSION_SNAPPY},     {"gzip", COMPRESSION_GZIP}, {"brotli", COMPRESSION_BROTLI},
    {"uncompressed", COMPRESSION_NONE}, {"none", COMPRESSION_NONE}, {NULL, 0},
};

/* Each of these gives a setting's names, and the place of its value. */
#define STORED(prefix, name_, field_, member)                     \
    .name = (name_), .field = (field_), .property = prefix name_, \
    .offset = offsetof(struct contract, member)
#define TIMELAKE(name_, field_, member) STORED("timelake.", name_, field_, member)
#define VARVE(name_, member) STORED("varve.", name_, #member, member)
#define PARQUET(name_, member) STORED("write.parquet.", name_, #member, member)
#define HINT(name_, member)                                 \
    .name = (name_), .field = #member, .scope = SCOPE_HINT, \
    .offset = offsetof(struct creation_hints, member)
#define LAKE(name_, member)                                 \
    .name = (name_), .field = #member, .scope = SCOPE_LAKE, \
    .offset = offsetof(struct lake_settings, member)

static const struct setting settings[] = {
    {TIMELAKE("time-column", "time_column", time_column), .scope = SCOPE_CREATION,
     .kind = SETTING_COLUMN,
     .meaning = "The timestamp that orders and partitions rows. Without one the table is plain."},
    {TIMELAKE("series-key", "series_key", series_key), .scope = SCOPE_CREATION,
     .kind = SETTING_LIST,
     .meaning = "The columns that identify a series. Without any the table is one stream. "
                "Altering it rewrites the table."},
    {TIMELAKE("chunk-interval", "chunk", chunk), .scope = SCOPE_CREATION, .kind = SETTING_CHOICE,
     .choices = chunks,
     .meaning = "The span of a partition, in UTC. Creation chooses it from rows-per-day, else "
                "takes day. Altering it rewrites the table."},
    {TIMELAKE("dedup", "dedup", dedup), .scope = SCOPE_CREATION, .kind = SETTING_BOOL,
     .fallback = "false",
     .meaning = "Whether rows with one dedup key are copies of one row. Creation turns it on where "
                "there is a series key, and also takes last, first, merge or none here."},
    {VARVE("dedup-rule", dedup_rule), .scope = SCOPE_CREATION, .kind = SETTING_CHOICE,
     .choices = dedup_rules, .fallback = "last",
     .meaning = "Which copy counts: the last written, the first, or for merge the last non-null "
                "value of each field."},
    {VARVE("dedup-key", dedup_key), .scope = SCOPE_CREATION, .kind = SETTING_LIST,
     .meaning = "Further columns that tell rows apart, such as a trade id. The series key and time "
                "always belong to the key. none turns dedup off."},
    {VARVE("primary-key", primary_key), .scope = SCOPE_CREATION, .kind = SETTING_LIST,
     .meaning = "The columns that identify a row of a plain table. The last write wins."},
    {TIMELAKE("ingest-time-column", "ingest_time_column", ingest_time_column),
     .scope = SCOPE_CREATION, .kind = SETTING_COLUMN,
     .meaning = "The column that records when a row was written. Creation adds _ingest_ts."},
    {VARVE("buckets", buckets), .scope = SCOPE_CREATION, .kind = SETTING_COUNT, .minimum = 2,
     .maximum = 4096,
     .meaning = "Splits each chunk into this many partitions by a hash of the first series key "
                "column."},
    {VARVE("storage-format", storage_format), .scope = SCOPE_CREATION, .kind = SETTING_CHOICE,
     .choices = storage_formats, .fallback = "compact",
     .meaning = "legacy writes only the plain and dictionary encodings that old Spark and Athena "
                "read. An overwrite can change it."},
    {HINT("ingest-time", ingest_time), .kind = SETTING_BOOL, .fallback = "true",
     .meaning = "false leaves the ingest time column out."},
    {HINT("iceberg-version", iceberg_version), .kind = SETTING_COUNT, .minimum = 2, .maximum = 3,
     .meaning = "3 gives rows stable ids. Without it the version is 2, unless a column needs 3."},
    {HINT("rows-per-day", rows_per_day), .kind = SETTING_COUNT,
     .meaning = "The expected volume, from which the chunk is chosen."},

    {VARVE("other-times", other_times), .scope = SCOPE_TABLE, .kind = SETTING_LIST,
     .meaning = "Supplemental timestamp columns, such as the time a gateway received a reading."},
    {TIMELAKE("retention", "retention", retention_us), .scope = SCOPE_TABLE,
     .kind = SETTING_DURATION, .minimum = 1,
     .meaning = "Maintenance drops chunks that ended this long ago. Without it rows are kept."},
    {TIMELAKE("target-file-size-bytes", "target_file_size", target_file_bytes),
     .scope = SCOPE_TABLE, .kind = SETTING_BYTES, .fallback = "268435456", .minimum = 1,
     .meaning = "The size at which a data file is closed and the next begun."},
    {TIMELAKE("row-group-rows", "row_group_rows", row_group_rows), .scope = SCOPE_TABLE,
     .kind = SETTING_COUNT, .fallback = "1048576", .minimum = 1, .maximum = INT32_MAX,
     .meaning = "The most rows in a Parquet row group."},
    {TIMELAKE("data-page-rows", "data_page_rows", data_page_rows), .scope = SCOPE_TABLE,
     .kind = SETTING_COUNT, .minimum = 1, .maximum = INT32_MAX,
     .meaning = "The most rows in a Parquet page. Without it the writer chooses."},
    {PARQUET("compression-codec", compression), .scope = SCOPE_TABLE, .kind = SETTING_CHOICE,
     .choices = codecs, .fallback = "zstd", .lenient = true,
     .meaning = "The codec of new data files."},
    {PARQUET("compression-level", compression_level), .scope = SCOPE_TABLE, .kind = SETTING_COUNT,
     .minimum = 1, .maximum = 22, .lenient = true,
     .meaning = "The codec's level. Without it the writer chooses."},
    {VARVE("dedup-assumed", dedup_assumed), .scope = SCOPE_TABLE, .kind = SETTING_BOOL,
     .fallback = "false",
     .meaning = "Creation sets it if nobody chose the dedup rule. The first load is then refused "
                "if it has different rows with one key."},
    {VARVE("mask-replaced", mask_replaced), .scope = SCOPE_TABLE, .kind = SETTING_BOOL,
     .fallback = "true",
     .meaning = "Whether delete files hide replaced rows from other engines, and serve small "
                "changes. In a table that Timelake writes, they do so only if this is set."},
    {TIMELAKE("auto-maintain", "auto_maintain", auto_maintain), .scope = SCOPE_TABLE,
     .kind = SETTING_BOOL, .fallback = "true",
     .meaning = "Whether an append is followed by the maintenance that is due."},
    {TIMELAKE("compact-min-files", "compact_min_files", compact_min_files), .scope = SCOPE_TABLE,
     .kind = SETTING_COUNT, .fallback = "8", .minimum = 2,
     .meaning = "How many small files of like size a chunk gathers before they are merged."},
    {TIMELAKE("compact-cold-after", "compact_cold_after", compact_cold_after_us),
     .scope = SCOPE_TABLE, .kind = SETTING_DURATION_OR_OFF, .fallback = "1h",
     .meaning = "A chunk is compacted fully once the newest data is this far past its end."},
    {TIMELAKE("snapshot-retention", "snapshot_retention", snapshot_retention_us),
     .scope = SCOPE_TABLE, .kind = SETTING_DURATION, .fallback = "1h",
     .meaning = "The age at which a snapshot may expire."},
    {TIMELAKE("min-snapshots", "min_snapshots", min_snapshots), .scope = SCOPE_TABLE,
     .kind = SETTING_COUNT, .fallback = "5", .minimum = 1,
     .meaning = "This many of the newest snapshots never expire."},
    {TIMELAKE("max-snapshots", "max_snapshots", max_snapshots), .scope = SCOPE_TABLE,
     .kind = SETTING_COUNT, .fallback = "100", .minimum = 1,
     .meaning = "Snapshots beyond this many expire whatever their age."},
    {TIMELAKE("keep-snapshots-until", "keep_snapshots_until", keep_snapshots_until_ms),
     .scope = SCOPE_TABLE, .kind = SETTING_COUNT,
     .meaning = "No snapshot expires before this time, in milliseconds since the epoch."},
    {STORED("varve.", "delete-grace", "delete_grace", delete_grace_us), .scope = SCOPE_TABLE,
     .kind = SETTING_DURATION, .fallback = "10m",
     .meaning = "How long files stay after the last snapshot that reached them has expired, so "
                "that running scans can finish."},
    {STORED("varve.", "orphan-age", "orphan_age", orphan_age_us), .scope = SCOPE_TABLE,
     .kind = SETTING_DURATION, .fallback = "3d", .minimum = US_PER_HOUR,
     .meaning = "The age at which a file of Varve's that was never committed is deleted. No write "
                "may take this long."},
    {STORED("varve.", "late-after", "late_after", late_after_us), .scope = SCOPE_TABLE,
     .kind = SETTING_DURATION, .fallback = "1h", .minimum = 1,
     .meaning = "A row counts as late if it is written this long after its time, and a series as "
                "quiet if it is this far behind the newest one."},
    {TIMELAKE("head-format", "head_format", head_format), .scope = SCOPE_TABLE,
     .kind = SETTING_CHOICE, .choices = head_formats, .fallback = "arrow", .lenient = true,
     .meaning = "The form of the head object, from which a new process plans a query. arrow stands "
                "for the binary form."},
    {TIMELAKE("head-inline-bytes", "head_inline_bytes", head_inline_bytes), .scope = SCOPE_TABLE,
     .kind = SETTING_BYTES, .fallback = "1048576",
     .meaning = "The room in the head object for last values and file footers."},
    {TIMELAKE("rollup-refresh-interval", "rollup_refresh_interval", rollup_refresh_interval_us),
     .scope = SCOPE_TABLE, .kind = SETTING_DURATION_OR_OFF, .fallback = "1m",
     .meaning = "An append refreshes a rollup whose last refresh is older than this."},

    {TIMELAKE("read-dedup", "read_dedup", read_dedup), .scope = SCOPE_SESSION, .kind = SETTING_BOOL,
     .fallback = "true",
     .meaning = "false shows every stored copy of a row. Always false for a table without dedup."},
    {TIMELAKE("read-dedup-strategy", "read_dedup_strategy", read_dedup_strategy),
     .scope = SCOPE_SESSION, .kind = SETTING_CHOICE, .choices = dedup_strategies,
     .fallback = "merge", .lenient = true,
     .meaning = "merge decodes all columns of files that overlap; keys-first decodes their keys, "
                "then only the rows that count."},
    {TIMELAKE("version-check-interval", "version_check_interval", version_check_interval_us),
     .scope = SCOPE_SESSION, .kind = SETTING_DURATION, .fallback = "1s",
     .meaning = "How long reads go without looking for the commits of other processes."},
    {TIMELAKE("rollup-routing", "rollup_routing", rollup_routing), .scope = SCOPE_SESSION,
     .kind = SETTING_BOOL, .fallback = "true",
     .meaning = "Whether a query may be answered from a rollup."},
    {TIMELAKE("filter-pushdown", "filter_pushdown", filter_pushdown), .scope = SCOPE_SESSION,
     .kind = SETTING_CHOICE, .choices = pushdowns, .fallback = "auto", .lenient = true,
     .meaning = "Whether the filters of a SQL query are applied in the scan."},
    {TIMELAKE("in-list-pruning", "in_list_pruning", in_list_pruning), .scope = SCOPE_SESSION,
     .kind = SETTING_BOOL, .fallback = "true",
     .meaning = "Whether long IN lists are used to skip files and pages."},
    {TIMELAKE("newest-first", "newest_first", newest_first), .scope = SCOPE_SESSION,
     .kind = SETTING_BOOL, .fallback = "true",
     .meaning =
         "Whether a query for the newest or oldest rows may stop before it has read the rest."},
    {VARVE("sorted-reads", sorted_reads), .scope = SCOPE_SESSION, .kind = SETTING_BOOL,
     .fallback = "true",
     .meaning = "Whether SQL's ORDER BY may rely on the order in which rows are stored."},
    {VARVE("last-values-routing", last_values_routing), .scope = SCOPE_SESSION,
     .kind = SETTING_BOOL, .fallback = "true",
     .meaning = "Whether SQL that asks for the latest row of each series is answered from the "
                "latest values."},
    {VARVE("aggregate-routing", aggregate_routing), .scope = SCOPE_SESSION, .kind = SETTING_BOOL,
     .fallback = "true",
     .meaning = "Whether SQL aggregates by series and time bucket are computed inside the scan."},
    {VARVE("flatten-queries", flatten_queries), .scope = SCOPE_SESSION, .kind = SETTING_BOOL,
     .fallback = "true",
     .meaning = "Whether SQL merges views and subqueries into their readers, and runs scalar "
                "subqueries first."},
    {VARVE("window-routing", window_routing), .scope = SCOPE_SESSION, .kind = SETTING_BOOL,
     .fallback = "true",
     .meaning = "Whether SQL windows and as-of joins by series are computed inside the scan."},
    {VARVE("join-pruning", join_pruning), .scope = SCOPE_SESSION, .kind = SETTING_BOOL,
     .fallback = "true",
     .meaning = "Whether a SQL join with a small table reads only the series that it matches."},
    {VARVE("direct-results", direct_results), .scope = SCOPE_SESSION, .kind = SETTING_BOOL,
     .fallback = "true",
     .meaning = "Whether SQL that only picks columns of one read gets the scan's own batches."},

    {LAKE("memory-limit", memory_limit), .kind = SETTING_BYTES, .fallback = "512MiB",
     .minimum = MIB,
     .meaning =
         "The working memory of one write, compaction or scan, and if given of a SQL session."},
    {LAKE("threads", threads), .kind = SETTING_COUNT, .minimum = 1, .maximum = 1024,
     .meaning = "The threads that share the work. Without it, one for each core."},
    {LAKE("cache-bytes", cache_bytes), .kind = SETTING_BYTES,
     .meaning = "The memory for manifests, footers and blocks that have been read. 0 turns the "
                "cache off. Without it, a sixteenth of the machine's, and at most half of a given "
                "`memory-limit`."},
    {LAKE("background-maintenance", background_maintenance), .kind = SETTING_CHOICE,
     .choices = backgrounds, .fallback = "auto",
     .meaning = "Whether the maintenance after an append runs on a thread of its own, so that the "
                "append does not wait for it. With auto it does while appends to a large table "
                "come back to back."},

    {TIMELAKE("format-version", "format_version", format_version), .scope = SCOPE_MANAGED,
     .kind = SETTING_VERSION, .fallback = "0.1.0",
     .meaning = "The version of the contract's format. Creation writes 0.3.0, or 100.0.0 for a "
                "table with reader features."},
    {VARVE("reader-features", reader_features), .scope = SCOPE_MANAGED, .kind = SETTING_LIST,
     .meaning = "What a program must understand to read the table."},
    {VARVE("writer-features", writer_features), .scope = SCOPE_MANAGED, .kind = SETTING_LIST,
     .meaning = "What a program must also understand to write to it."},
    {TIMELAKE("rollups", "rollups", rollups), .scope = SCOPE_MANAGED, .kind = SETTING_LIST,
     .meaning = "The table's rollups. Varve neither refreshes nor routes to those of Timelake."},
};

const struct setting *settings_list(size_t *count)
{
    *count = COUNT_OF(settings);
    return settings;
}

/* The time-series contract and the other settings of a table, parsed from its properties.
 *
 * A contract is a plain value whose text lives in an arena, so a copy by assignment is cheap and
 * may have session settings laid over it. table/settings/settings.h describes each field. Durations
 * are in microseconds. */
#ifndef TABLE_SETTINGS_CONTRACT_H
#define TABLE_SETTINGS_CONTRACT_H

#include <string.h>

#include "base/arena.h"
#include "column/type.h"
#include "varve/common.h"

/* In a number or duration that is unset, or "off". */
#define SETTING_NONE ((int64_t)-1)

#define INGEST_COLUMN_NAME "_ingest_ts"

#define PROPERTY_MASK_REPLACED "varve.mask-replaced"

/* The table property behind `own_rollups`. */
#define PROPERTY_ROLLUPS "varve.rollups"

enum chunk {
    CHUNK_NONE,
    CHUNK_HOUR,
    CHUNK_DAY,
    CHUNK_MONTH,
    CHUNK_YEAR,
};

enum dedup_rule {
    DEDUP_NONE,
    DEDUP_LAST,
    DEDUP_FIRST,
    DEDUP_MERGE,
};

enum dedup_strategy {
    DEDUP_STRATEGY_MERGE = 1,
    DEDUP_STRATEGY_KEYS_FIRST,
};

enum head_format {
    HEAD_BINARY = 1,
    HEAD_JSON,
    HEAD_NONE,
};

enum filter_pushdown {
    PUSHDOWN_AUTO = 1,
    PUSHDOWN_ON,
    PUSHDOWN_OFF,
};

enum compression {
    COMPRESSION_ZSTD = 1,
    COMPRESSION_LZ4,
    COMPRESSION_SNAPPY,
    COMPRESSION_GZIP,
    COMPRESSION_BROTLI,
    COMPRESSION_NONE,
};

enum storage_format {
    STORAGE_UNSET,
    STORAGE_COMPACT,
    STORAGE_LEGACY,
};

/* A series key that has this column gains no more. Other tags of line protocol then go into it, as
 * `a=1,b=2` in order of name and with the protocol's escapes. */
#define LINE_OVERFLOW_COLUMN "_tags"

struct name_list {
    const char **names;
    size_t count;
};

static inline bool name_list_has(const struct name_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->names[i], name) == 0)
            return true;
    }
    return false;
}

struct format_version {
    uint32_t major;
    uint32_t minor;
    uint32_t patch;
};

struct contract {
    /* Fixed at creation, but for the changes of table/layout.h. */
    const char *time_column; /* NULL: a plain table. */
    struct name_list series_key;
    enum chunk chunk;
    bool dedup;
    enum dedup_rule dedup_rule;         /* DEDUP_NONE exactly when `dedup` is false. */
    struct name_list dedup_key;         /* Empty without dedup; else equal to `sort_columns`. */
    struct name_list primary_key;       /* Only in a plain table: the schema's identifier fields. */
    const char *ingest_time_column;     /* May be NULL. */
    int64_t buckets;                    /* Or SETTING_NONE. */
    enum storage_format storage_format; /* An overwrite may change it. */

    /* Layout and upkeep. */
    struct name_list other_times;
    int64_t retention_us; /* Or SETTING_NONE. */
    int64_t target_file_bytes;
    int64_t row_group_rows;
    int64_t data_page_rows; /* Or SETTING_NONE: the writer chooses. */
    enum compression compression;
    int64_t compression_level; /* Or SETTING_NONE: the codec's default. */
    bool dedup_assumed;
    bool mask_replaced;
    bool auto_maintain;
    int64_t snapshot_retention_us;
    int64_t min_snapshots;
    int64_t max_snapshots;
    int64_t keep_snapshots_until_ms; /* Or SETTING_NONE. */
    int64_t delete_grace_us;
    int64_t orphan_age_us;
    int64_t late_after_us;
    int64_t compact_min_files;
    int64_t compact_cold_after_us; /* Or SETTING_NONE. */
    enum head_format head_format;
    int64_t head_inline_bytes;
    int64_t rollup_refresh_interval_us; /* Or SETTING_NONE. */

    /* A session may override these. */
    bool read_dedup; /* Never true while `dedup` is false. */
    enum dedup_strategy read_dedup_strategy;
    bool rollup_routing;
    int64_t version_check_interval_us;
    enum filter_pushdown filter_pushdown;
    bool in_list_pruning;
    bool newest_first;
    bool sorted_reads;
    bool last_values_routing;
    bool aggregate_routing;
    bool window_routing;
    bool join_pruning;
    bool flatten_queries;
    bool direct_results;

    /* Managed by the library. */
    struct format_version format_version;
    struct name_list reader_features;
    struct name_list writer_features;
    struct name_list own_rollups;
    struct name_list rollups; /* Also Timelake's, which Varve neither refreshes nor routes to. */

    /* Derived: the series key, time, further dedup columns; and then the ingest time. */
    struct name_list sort_columns;
    struct name_list write_order;
};

/* The columns that no two rows agree in; perhaps none. */
static inline const struct name_list *contract_key(const struct contract *contract)
{
    return contract->time_column ? &contract->dedup_key : &contract->primary_key;
}

/* Fills in defaults and ignores unknown keys. A malformed value is VARVE_INVALID. All text is
 * copied into `arena`. */
varve_status contract_from_properties(struct arena *arena, const varve_property *properties,
                                      size_t count, struct contract *out, varve_error *err);

/* Works out the derived fields from the others, and clears those that they leave without effect. */
varve_status contract_derive(struct arena *arena, struct contract *contract, varve_error *err);

/* Lays session settings over a contract, in order. Any other name is an error. */
varve_status contract_apply_session(struct contract *contract, const varve_property *settings,
                                    size_t count, varve_error *err);

/* VARVE_UNSUPPORTED, naming the format version or the feature. */
varve_status contract_check_readable(const struct contract *contract, varve_error *err);
varve_status contract_check_writable(const struct contract *contract, varve_error *err);

/* "hour", "day", "month", "year" or "none". */
const char *chunk_name(enum chunk chunk);

/* The shortest chunk that is expected to hold enough rows for files of a useful size. */
enum chunk chunk_for_volume(double rows_per_day);

/* The name of a file of the input that lacks the column, "" for rows of no file, or else NULL. */
typedef const char *(*lacked_by_fn)(const void *input, const char *column);

/* Refuses an input without a key column that has no default, whose rows would replace others. */
varve_status contract_check_input(const struct contract *contract, const struct type *schema,
                                  lacked_by_fn lacked_by, const void *input, varve_error *err);

#endif

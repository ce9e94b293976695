/* The functions that are written in SQL. DuckDB parses and binds a macro when it is made, so each
 * is made only once a statement may call it. */
#include "sql/function/functions.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "sql/catalog/listing.h"
#include "sql/scan/function.h"

/* The buckets of times that lie closer together than the shortest bucket, so that the result agrees
 * with time_bucket in any zone. */
#define TIME_BUCKETS(more, bucket, times, stride)                                                \
    "(width, start, stop" more ") AS TABLE (SELECT DISTINCT " bucket " AS bucket "               \
    "FROM (SELECT make_timestamptz(greatest(least(" times ", epoch_us(stop::TIMESTAMPTZ) - 1), " \
    "epoch_us(start::TIMESTAMPTZ))) AS \"#t\" FROM range(epoch_us(start::TIMESTAMPTZ), "         \
    "epoch_us(stop::TIMESTAMPTZ) + 2 * " STRIDE ", " stride ") AS samples(\"#us\")) "            \
    "WHERE start::TIMESTAMPTZ < stop::TIMESTAMPTZ ORDER BY bucket)"
#define IN_UTC TIME_BUCKETS("", "time_bucket(width::INTERVAL, \"#t\")", SAMPLE, STRIDE)
#define WITH_ORIGIN                                                                                \
    TIME_BUCKETS(", origin", ANY_BUCKET("width::INTERVAL", "\"#t\"", "origin"), SAMPLE_AND_STRAYS, \
                 STRIDE " // if(" IS_SHIFT("width", "origin") ", 2, 1)")
#define SAMPLE "\"#us\""

/* Near a day whose midnight the clocks skip, time_bucket starts a bucket of days an hour late, and
 * gives the times in that hour buckets of their own. */
#define SAMPLE_AND_STRAYS                                                               \
    "unnest(CASE WHEN width::INTERVAL < INTERVAL 1 DAY THEN [" SAMPLE "] ELSE [" SAMPLE \
    ", " SAMPLE_BUCKET " - 1, " SAMPLE_BUCKET " - 3600000000] END)"
#define SAMPLE_BUCKET "epoch_us(time_bucket(width::INTERVAL, make_timestamptz(" SAMPLE "), origin))"
#define STRIDE                                                                       \
    "CASE WHEN epoch_us(width::INTERVAL) > 0 THEN least(epoch_us(width::INTERVAL), " \
    "43200000000) ELSE error('the width of time_buckets must be positive') END"

/* Comparisons and masks, which the scan can apply. A negative OPC UA code has its top bit set. */
#define UA_GOOD "code BETWEEN 0 AND 1073741823"
#define UA_UNCERTAIN "code BETWEEN 1073741824 AND 2147483647"
#define UA_BAD "code < 0 OR code > 2147483647"
#define DA_GOOD "(code & 192) = 192"
#define DA_UNCERTAIN "(code & 192) = 64"
#define DA_BAD "(code & 64) = 0"
#define CLASS(good, uncertain, bad)                                                 \
    "(code) AS CASE WHEN " good " THEN 'good' WHEN " uncertain " THEN 'uncertain' " \
    "WHEN " bad " THEN 'bad' END"

static const struct {
    const char *name;
    const char *definition;
} macros[] = {
    {"latest",
     "(table_name) AS TABLE FROM " SCAN_FUNCTION "(name := table_name, mode := 'latest')"},
    {"changes", "(table_name, since := NULL, until := NULL) AS TABLE FROM " SCAN_FUNCTION
                "(name := table_name, mode := 'changes', since := since::VARCHAR, "
                "until := until::VARCHAR)"},
    {"time_buckets", IN_UTC ", " WITH_ORIGIN},
    {"value_at", "(t, v, moment) AS arg_max(v, CASE WHEN t <= moment THEN row(t, v) END)"},
    {"opc_ua_good", "(code) AS " UA_GOOD},
    {"opc_ua_uncertain", "(code) AS " UA_UNCERTAIN},
    {"opc_ua_bad", "(code) AS " UA_BAD},
    {"opc_ua_quality", CLASS(UA_GOOD, UA_UNCERTAIN, UA_BAD)},
    {"opc_da_good", "(code) AS " DA_GOOD},
    {"opc_da_uncertain", "(code) AS " DA_UNCERTAIN},
    {"opc_da_bad", "(code) AS " DA_BAD},
    {"opc_da_quality", CLASS(DA_GOOD, DA_UNCERTAIN, DA_BAD)},
};

static varve_status make_macro(varve_sql *sql, size_t index, varve_error *err)
{
    char *text = mem_format("CREATE TEMP MACRO IF NOT EXISTS %s%s", macros[index].name,
                            macros[index].definition);

    if (!text)
        return error_no_memory(err);
    const varve_status rc = duck_run(sql->connection, text, err);
    mem_free(text);
    return rc;
}

static bool has_any(const char *text, const char *const *words)
{
    while (*words && !strstr(text, *words))
        words++;
    return *words != NULL;
}

static varve_status provide(varve_sql *sql, const char *lowered, varve_error *err)
{
    /* These may reach a stored view while DuckDB binds, when it is too late to make its macros. */
    static const char *const unplanned[] = {"pivot", "macro", "function", "query", NULL};
    static const char *const catalogs[] = {
        "information_schema", "pg_", "duckdb_", "sqlite_", "pragma", NULL};
    const bool needs_all = has_any(lowered, unplanned);

    for (size_t i = 0; i < COUNT_OF(macros); i++) {
        const uint32_t bit = UINT32_C(1) << i;

        if (sql->macros_made & bit || (!needs_all && !strstr(lowered, macros[i].name)))
            continue;
        TRY(make_macro(sql, i, err));
        sql->macros_made |= bit;
    }
    return has_any(lowered, catalogs) ? listing_provide(sql, err) : VARVE_OK;
}

varve_status macros_provide(varve_sql *sql, const char *text, varve_error *err)
{
    char *lowered = mem_strdup(text);

    if (!lowered)
        return error_no_memory(err);
    for (char *letter = lowered; *letter; letter++)
        *letter = (char)ascii_lower((uint8_t)*letter);
    sql->is_making_macro = true;
    const varve_status rc = provide(sql, lowered, err);
    sql->is_making_macro = false;
    mem_free(lowered);
    return rc;
}

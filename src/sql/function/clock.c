/* Makes now() and its kin follow a lake whose clock was replaced. Temporary macros hide DuckDB's
 * functions, and are made anew when a statement names one and the clock has moved. */
#include <inttypes.h>

#include "base/mem.h"
#include "sql/function/functions.h"
#include "sql/plan/plans.h"

static const struct {
    const char *word; /* As statements spell it. */
    const char *function;
    const char *type;
} readers[] = {
    {"now", "now", "TIMESTAMPTZ"},
    {"current_timestamp", "get_current_timestamp", "TIMESTAMPTZ"},
    {"get_current_timestamp", "get_current_timestamp", "TIMESTAMPTZ"},
    {"ago", "get_current_timestamp", "TIMESTAMPTZ"},
    {"transaction_timestamp", "transaction_timestamp", "TIMESTAMPTZ"},
    {"localtimestamp", "current_localtimestamp", "TIMESTAMP"},
    {"current_date", "current_date", "DATE"},
    {"today", "today", "DATE"},
};

static varve_status set_readers(varve_sql *sql, int64_t now_us, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        char *text =
            mem_format("CREATE OR REPLACE TEMP MACRO \"%s\"() AS make_timestamptz(%" PRId64 ")::%s",
                       readers[i].function, now_us, readers[i].type);

        if (!text)
            return error_no_memory(err);
        const varve_status rc = duck_run(sql->connection, text, err);
        mem_free(text);
        TRY(rc);
    }
    return VARVE_OK;
}

varve_status clock_follow_lake(varve_sql *sql, const struct tokens *statement, varve_error *err)
{
    bool is_named = false;

    if (!varve_lake_has_own_clock(sql->lake))
        return VARVE_OK;
    for (size_t i = 0; i < COUNT_OF(readers) && !is_named; i++)
        is_named = tokens_contain(statement, readers[i].word);
    if (!is_named)
        return VARVE_OK;

    const int64_t now_us = varve_lake_now_us(sql->lake);
    if (sql->has_clock_macros && now_us == sql->clock_macros_us)
        return VARVE_OK;
    plans_clear(sql);
    TRY(set_readers(sql, now_us, err));
    sql->has_clock_macros = true;
    sql->clock_macros_us = now_us;
    return VARVE_OK;
}

/* Makes now() and its kin follow a lake whose clock was replaced. Temporary macros hide DuckDB's
 * functions, and are made anew when the clock has moved. */
#include <inttypes.h>

#include "base/mem.h"
#include "sql/function/functions.h"
#include "sql/plan/plans.h"

static const struct {
    const char *function;
    const char *type;
} readers[] = {
    {"now", "TIMESTAMPTZ"},
    {"get_current_timestamp", "TIMESTAMPTZ"},
    {"transaction_timestamp", "TIMESTAMPTZ"},
    {"current_localtimestamp", "TIMESTAMP"},
    {"current_date", "DATE"},
    {"today", "DATE"},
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

varve_status clock_follow_lake(varve_sql *sql, varve_error *err)
{
    if (!varve_lake_has_own_clock(sql->lake))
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

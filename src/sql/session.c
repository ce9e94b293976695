#include "sql/session.h"

#include <strings.h>

#include "base/json_writer.h"
#include "base/mem.h"
#include "sql/catalog/tables.h"
#include "sql/confine.h"
#include "sql/plan/plans.h"
#include "sql/postgres/postgres.h"
#include "sql/result.h"
#include "sql/scan/function.h"

varve_status session_start(varve_sql *sql, const char *text, varve_error *err)
{
    if (sql->engine)
        return VARVE_OK;

    varve_status rc = engine_join(sql, text, err);
    if (rc == VARVE_OK)
        rc = names_set_path(sql, NULL, 0, err);
    if (rc == VARVE_OK)
        rc = session_changed(sql, err);
    if (rc != VARVE_OK)
        engine_leave(sql);
    return rc;
}

varve_status varve_sql_open(varve_lake *lake, varve_sql **out, varve_error *err)
{
    varve_sql *sql;

    *out = NULL;
    TRY(MEM_NEW(sql, 1, err));
    atomic_init(&sql->references, 1);
    pthread_mutex_init(&sql->lock, NULL);
    pthread_mutex_init(&sql->result_lock, NULL);
    sql->lake = varve_lake_retain(lake);
    session_begin_statement(sql);
    *out = sql;
    return VARVE_OK;
}

static void execution_reset(varve_sql *sql)
{
    struct execution *execution = &sql->execution;
    const uint64_t number = execution->number;

    tables_unpin(sql);
    buf_reset(&execution->explanation);
    *execution = (struct execution){.number = number + 1};
}

void session_retain(varve_sql *sql)
{
    atomic_fetch_add(&sql->references, 1);
}

void session_release(varve_sql *sql)
{
    if (atomic_fetch_sub(&sql->references, 1) != 1)
        return;

    confine_close(sql);
    plans_clear(sql);
    duckdb_v2_sql_statement_destroy(&sql->to_tree);
    duckdb_v2_sql_statement_destroy(&sql->to_text);
    names_close(sql);
    engine_leave(sql);

    execution_reset(sql);
    tables_close(sql);
    varve_transaction_close(sql->transaction);
    for (size_t i = 0; i < sql->setting_count; i++)
        mem_free((char *)sql->settings[i].value);
    mem_free(sql->settings);
    json_decref(sql->prepared);
    postgres_free(sql->postgres);
    varve_lake_close(sql->lake);
    pthread_mutex_destroy(&sql->result_lock);
    pthread_mutex_destroy(&sql->lock);
    mem_free(sql);
}

void varve_sql_close(varve_sql *sql)
{
    if (sql)
        session_release(sql);
}

void session_begin_statement(varve_sql *sql)
{
    varve_lake_counts *counts = &sql->execution.counts_before;
    const varve_lake_counts earlier = *counts;

    result_abandon(sql);
    if (sql->execution.run)
        sql->execution.run->work = sql->execution.finished;
    execution_reset(sql);
    counts->struct_size = sizeof *counts;
    varve_lake_get_counts(sql->lake, counts);
    if (sql->has_prefetched)
        *counts = earlier;
}

void session_repeat_statement(varve_sql *sql)
{
    const struct parameters *parameters = sql->execution.parameters;
    const varve_progress progress = sql->execution.progress;

    session_begin_statement(sql);
    sql->execution.parameters = parameters;
    sql->execution.progress = progress;
}

varve_status session_finish_call(varve_sql *sql, varve_status rc, varve_error *failure,
                                 varve_error *err)
{
    confine_pause(sql, rc == VARVE_OK ? NULL : failure);
    if (rc == VARVE_OK)
        return rc;
    sql->transaction_failed = sql->transaction != NULL;
    return error_copy(err, failure);
}

varve_status session_changed(varve_sql *sql, varve_error *err)
{
    struct buf zone = {0};
    struct buf calendar = {0};
    struct buf order = {0};
    struct buf nulls = {0};
    struct buf collation = {0};
    struct buf arithmetic = {0};
    varve_status rc;

    plans_clear(sql);
    TRY_DONE(duck_option(sql->connection, "TimeZone", &zone, err));
    TRY_DONE(duck_option(sql->connection, "Calendar", &calendar, err));
    TRY_DONE(duck_option(sql->connection, "default_order", &order, err));
    TRY_DONE(duck_option(sql->connection, "default_null_order", &nulls, err));
    TRY_DONE(duck_option(sql->connection, "default_collation", &collation, err));
    TRY_DONE(duck_option(sql->connection, "ieee_floating_point_ops", &arithmetic, err));
    TRY_DONE(duck_option(sql->connection, "error_on_division_by_zero", &arithmetic, err));
done:
    sql->is_gregorian = duck_is_gregorian(buf_text(&calendar));
    sql->in_utc = sql->is_gregorian && (strcasecmp(buf_text(&zone), "UTC") == 0 ||
                                        strcasecmp(buf_text(&zone), "Etc/UTC") == 0);
    sql->sorts_ascending = strncasecmp(buf_text(&order), "ASC", 3) == 0;
    sql->sorts_nulls_last = strcasecmp(buf_text(&nulls), "NULLS_LAST") == 0;
    sql->collates = collation.length && strcmp(buf_text(&collation), "NULL") != 0;
    sql->has_usual_arithmetic = strcmp(buf_text(&arithmetic), "truetrue") == 0;
    buf_reset(&arithmetic);
    buf_reset(&collation);
    buf_reset(&nulls);
    buf_reset(&order);
    buf_reset(&calendar);
    buf_reset(&zone);
    return rc;
}

void session_raise(varve_sql *sql, const varve_error *failure, duck_error *slot)
{
    pthread_mutex_lock(&sql->lock);
    if (sql->execution.failure.code == VARVE_OK)
        sql->execution.failure = *failure;
    pthread_mutex_unlock(&sql->lock);
    duck_raise(slot, failure->message);
}

varve_status session_blame(varve_sql *sql, varve_status rc, varve_error *err)
{
    const varve_error *failure = &sql->execution.failure;

    return rc == VARVE_OK || failure->code == VARVE_OK ? rc : error_copy(err, failure);
}

varve_status varve_sql_status(varve_sql *sql, varve_error *err)
{
    const varve_error *outcome = &sql->execution.outcome;

    return outcome->code == VARVE_OK ? VARVE_OK : error_copy(err, outcome);
}

void varve_sql_on_confirm(varve_sql *sql, bool (*confirm)(void *context, const char *notice),
                          void *context)
{
    sql->confirm = confirm;
    sql->confirm_context = context;
}

void varve_sql_interrupt(varve_sql *sql)
{
    atomic_store(&sql->interrupted, true);
}

varve_status varve_sql_stats(varve_sql *sql, char **json, varve_error *err)
{
    const varve_lake_counts *before = &sql->execution.counts_before;
    const struct work work = scan_function_work(sql);
    varve_lake_counts now = {.struct_size = sizeof now};
    struct buf text = {0};
    struct json_writer writer = {.out = &text};

    varve_lake_get_counts(sql->lake, &now);
    json_begin_object(&writer);
    json_member_text(&writer, "route", work.route ? work.route : "scan");
    json_member_int(&writer, "files_read", (int64_t)work.files_read);
    json_member_int(&writer, "rows_decoded", (int64_t)work.rows_decoded);
    json_member_int(&writer, "bytes_read", (int64_t)(now.bytes_read - before->bytes_read));
    json_member_int(&writer, "requests", (int64_t)(now.requests - before->requests));
    json_member_int(&writer, "round_trips", (int64_t)(now.round_trips - before->round_trips));
    json_member_int(&writer, "rows_changed", (int64_t)sql->execution.rows_changed);
    if (sql->execution.is_direct)
        json_member_bool(&writer, "direct", true);
    if (sql->notes.rows_differing)
        json_member_int(&writer, "rows_differing", (int64_t)sql->notes.rows_differing);
    if (sql->notes.rows_superseded)
        json_member_int(&writer, "rows_superseded", (int64_t)sql->notes.rows_superseded);
    if (sql->notes.rows_future)
        json_member_int(&writer, "rows_future", (int64_t)sql->notes.rows_future);
    if (sql->notes.rows_expired)
        json_member_int(&writer, "rows_expired", (int64_t)sql->notes.rows_expired);
    if (sql->notes.rows_unkept)
        json_member_int(&writer, "rows_unkept", (int64_t)sql->notes.rows_unkept);
    if (sql->notes.shortened_retention)
        json_member_int(&writer, "rows_to_drop", (int64_t)sql->notes.rows_to_drop);
    if (sql->notes.made_temporary_view)
        json_member_bool(&writer, "temporary_view", true);
    if (sql->notes.warning)
        json_member_text(&writer, "warning", sql->notes.warning);
    if (sql->notes.maintenance.code != VARVE_OK)
        json_member_scrubbed(&writer, "maintenance_error", sql->notes.maintenance.message);
    json_end_object(&writer);

    const varve_status rc = buf_take_text(&text, json, err);
    buf_reset(&text);
    return rc;
}

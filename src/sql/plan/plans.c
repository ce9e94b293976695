#include "sql/plan/plans.h"

#include "base/limits.h"
#include "base/mem.h"

#define MAX_PLANS 64
#define MAX_RUNS 16 /* Of each. */
#define MAX_PLAN_TEXT (64 * KIB)

struct plan_table {
    const char *name;
    uint64_t fingerprint;
    uint64_t stored_rows;
};

struct kept_plan {
    struct plan plan;
    struct plan_table *tables;
    size_t table_count;
    struct run runs[MAX_RUNS];
    size_t runs_made;
    struct kept_plan *next;
};

static void run_reset(varve_sql *sql, struct run *run)
{
    if (sql->execution.run == run)
        sql->execution.run = NULL;
    duckdb_v2_prepared_statement_destroy(&run->prepared);
    duckdb_v2_sql_statement_destroy(&run->statement);
    mem_free(run->text);
    mem_free(run->marks);
    *run = (struct run){0};
}

static void remove_at(varve_sql *sql, struct kept_plan **link)
{
    struct kept_plan *kept = *link;

    *link = kept->next;
    for (size_t i = 0; i < MAX_RUNS; i++)
        run_reset(sql, &kept->runs[i]);
    plan_forget(&kept->plan);
    mem_free(kept);
}

void plans_clear(varve_sql *sql)
{
    while (sql->plans)
        remove_at(sql, &sql->plans);
}

static uint64_t stored_rows(const struct pin *pin)
{
    return pin->view ? varve_view_stored_rows(pin->view) : 0;
}

/* A table that has doubled or halved may call for another order of joins. */
static bool still_suits(varve_sql *sql, const struct kept_plan *kept)
{
    for (size_t i = 0; i < kept->table_count; i++) {
        const struct plan_table *table = &kept->tables[i];
        const struct pin *pin;

        if (tables_pin_any(sql, table->name, &pin, NULL) != VARVE_OK ||
            pin->fingerprint != table->fingerprint || stored_rows(pin) / 2 > table->stored_rows ||
            table->stored_rows / 2 > stored_rows(pin))
            return false;
    }
    return true;
}

static varve_status note_tables(const varve_sql *sql, struct kept_plan *kept, varve_error *err)
{
    struct arena *arena = &kept->plan.arena;
    size_t count = 0;

    for (const struct pin *pin = sql->execution.pins; pin; pin = pin->next)
        count++;
    TRY(ARENA_NEW(arena, kept->tables, count, err));
    for (const struct pin *pin = sql->execution.pins; pin; pin = pin->next) {
        const char *name = arena_strdup(arena, pin->written_name);

        if (!name)
            return error_no_memory(err);
        kept->tables[kept->table_count++] =
            (struct plan_table){name, pin->fingerprint, stored_rows(pin)};
    }
    return VARVE_OK;
}

/* What was declined with some constants may do with others. */
static bool fits(const struct plan *plan, const struct tokens *statement)
{
    return plan->is_plain ? slice_equal(plan->holes.written, tokens_text(statement))
                          : holes_fit(&plan->holes, statement);
}

/* Takes the plan out of the list, from which it also drops what is of no more use. */
static struct kept_plan *take_kept(varve_sql *sql, const struct tokens *statement, bool is_plain)
{
    struct kept_plan **link = &sql->plans;

    for (size_t count = 1; *link;) {
        struct kept_plan *kept = *link;
        const bool is_found = !kept->plan.is_for_once && fits(&kept->plan, statement);

        if (is_found && (kept->plan.is_plain || !is_plain) && still_suits(sql, kept)) {
            *link = kept->next;
            return kept;
        }
        if (is_found || kept->plan.is_for_once || count++ >= MAX_PLANS)
            remove_at(sql, link);
        else
            link = &kept->next;
    }
    return NULL;
}

varve_status plans_get(varve_sql *sql, const struct tokens *statement, bool is_plain,
                       struct plan **out, varve_error *err)
{
    /* Rules explain themselves as they plan. */
    struct kept_plan *kept = sql->execution.explaining ? NULL : take_kept(sql, statement, is_plain);
    varve_status rc = VARVE_OK;

    if (!kept) {
        TRY(MEM_NEW(kept, 1, err));
        kept->plan.is_plain = is_plain;
        rc = plan_statement(sql, statement, &kept->plan, err);
        if (rc == VARVE_OK)
            rc = note_tables(sql, kept, err);
        kept->plan.is_for_once |= rc != VARVE_OK || !kept->plan.holes.token_count ||
                                  kept->plan.holes.written.length > MAX_PLAN_TEXT ||
                                  sql->execution.description || sql->execution.explaining;
    }
    kept->next = sql->plans;
    sql->plans = kept;
    *out = &kept->plan;
    return rc;
}

varve_status plans_get_run(varve_sql *sql, const char *text, struct run **out, varve_error *err)
{
    struct kept_plan *kept = sql->plans;
    struct run *run = kept->runs;

    while (run < kept->runs + MAX_RUNS && (!run->text || strcmp(run->text, text) != 0))
        run++;
    if (run == kept->runs + MAX_RUNS) {
        run = &kept->runs[kept->runs_made++ % MAX_RUNS];
        run_reset(sql, run);
        run->text = mem_strdup(text);
    }
    run->count++;
    *out = sql->execution.run = run;
    return run->text ? VARVE_OK : error_no_memory(err);
}

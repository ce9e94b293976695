#include "sql/plan/plans.h"

#include "base/limits.h"
#include "base/mem.h"
#include "sql/catalog/tables.h"

#define MAX_PLANS 64
#define MAX_PLAN_TEXT (64 * KIB)

struct plan_table {
    const char *name;
    uint64_t fingerprint;
    uint64_t stored_rows;
};

void plan_reset(struct plan *plan)
{
    duckdb_v2_prepared_statement_destroy(&plan->prepared);
    duckdb_v2_sql_statement_destroy(&plan->statement);
    arena_reset(&plan->arena);
    *plan = (struct plan){0};
}

static void remove_at(struct plan **link)
{
    struct plan *plan = *link;

    *link = plan->next;
    plan_reset(plan);
    mem_free(plan);
}

void plans_remove(varve_sql *sql, struct plan *plan)
{
    struct plan **link = &sql->plans;

    while (*link != plan)
        link = &(*link)->next;
    remove_at(link);
}

void plans_clear(varve_sql *sql)
{
    while (sql->plans)
        remove_at(&sql->plans);
}

void plans_note_work(varve_sql *sql)
{
    if (sql->plans && sql->plans->last_execution == sql->execution.number)
        sql->plans->rows_decoded = sql->execution.finished.rows_decoded;
}

/* A table that has doubled or halved may call for another order of joins. */
static bool still_suits(varve_sql *sql, const struct plan *plan)
{
    for (size_t i = 0; i < plan->table_count; i++) {
        const struct plan_table *table = &plan->tables[i];
        const struct pin *pin;

        if (tables_pin(sql, table->name, &pin, NULL) != VARVE_OK ||
            pin->fingerprint != table->fingerprint)
            return false;

        const uint64_t rows = varve_view_stored_rows(pin->view);
        if (rows / 2 > table->stored_rows || table->stored_rows / 2 > rows)
            return false;
    }
    return true;
}

struct plan *plans_find(varve_sql *sql, const char *text)
{
    struct plan **link = &sql->plans;

    while (*link && strcmp((*link)->text, text) != 0)
        link = &(*link)->next;
    if (!*link)
        return NULL;
    if (!still_suits(sql, *link)) {
        remove_at(link);
        return NULL;
    }

    struct plan *plan = *link;
    *link = plan->next;
    plan->last_execution = sql->execution.number;
    plan->next = sql->plans;
    sql->plans = plan;
    return plan;
}

static bool note_tables(const varve_sql *sql, struct plan *plan)
{
    size_t count = 0;

    for (const struct pin *pin = sql->execution.pins; pin; pin = pin->next)
        count++;
    plan->tables = arena_alloc(&plan->arena, count, sizeof *plan->tables);
    if (!plan->tables)
        return false;
    for (const struct pin *pin = sql->execution.pins; pin; pin = pin->next) {
        const char *name = arena_strdup(&plan->arena, pin->written_name);

        if (!name)
            return false;
        plan->tables[plan->table_count++] =
            (struct plan_table){name, pin->fingerprint, varve_view_stored_rows(pin->view)};
    }
    return true;
}

void plans_keep(varve_sql *sql, const char *text, struct plan *plan)
{
    if (strlen(text) > MAX_PLAN_TEXT)
        return;
    plan->text = arena_strdup(&plan->arena, text);
    pthread_mutex_lock(&sql->lock);
    const bool noted = note_tables(sql, plan);
    pthread_mutex_unlock(&sql->lock);
    struct plan *kept = plan->text && noted ? mem_alloc(1, sizeof *kept) : NULL;
    if (!kept)
        return;

    *kept = *plan;
    *plan = (struct plan){0};
    kept->last_execution = sql->execution.number;
    kept->next = sql->plans;
    sql->plans = kept;

    struct plan **link = &sql->plans;
    for (size_t i = 0; i < MAX_PLANS && *link; i++)
        link = &(*link)->next;
    if (*link)
        remove_at(link);
}

#include "sql/plan/plan.h"

#include "base/mem.h"
#include "sql/confine.h"
#include "sql/plan/expand.h"
#include "sql/plan/resolve.h"
#include "sql/plan/rewrite.h"
#include "sql/postgres/postgres.h"
#include "sql/scan/projection.h"

struct planner {
    varve_sql *sql;
    struct plan *plan;
    const struct tokens *statement;
    bool lasts; /* DuckDB stores the statement, so it must keep naming the views that it names. */
    bool makes_view;
    bool changed;
    struct buf text;
};

static varve_status apply_rules(struct resolution *resolution, struct plan *plan, json_t *root,
                                varve_error *err)
{
    varve_sql *sql = resolution->sql;
    bool applied = false;

    plan->whole_query = tokens_contain(&resolution->before, "WITH") ? NULL : root;
    sql->execution.planning = plan;

    const varve_status rc = rewrite_all(sql, root, &applied, err);
    sql->execution.planning = NULL;
    plan->whole_query = NULL;
    TRY(rc);
    TRY(expand_aggregates(sql, root, &resolution->changed, err));
    TRY(rewrite_utc_calendar(sql, root, &applied, err));
    plan->has_rules |= applied;
    resolution->changed |= applied;
    return VARVE_OK;
}

static varve_status transform(struct resolution *resolution, struct plan *plan, json_t *root,
                              varve_error *err)
{
    varve_sql *sql = resolution->sql;

    TRY(resolve_names(resolution, root, err));
    if (resolution->lake_reads)
        TRY(confine_require(sql, NEED_READ, "the query", err));
    TRY(expand_functions(sql, root, &resolution->changed, err));

    /* A macro can hide anything. */
    const bool may_rewrite = plan && !resolution->calls_macro;
    if (may_rewrite && !plan->is_plain)
        return apply_rules(resolution, plan, root, err);
    if (may_rewrite)
        TRY(rewrite_plain(sql, root, &resolution->changed, err));
    return expand_aggregates(sql, root, &resolution->changed, err);
}

varve_status plan_put_query(varve_sql *sql, json_t *root, struct buf *out, varve_error *err)
{
    bool changed = false;

    TRY(rewrite_all(sql, root, &changed, err));
    TRY(expand_aggregates(sql, root, &changed, err));
    return tree_print(sql, root, out, err);
}

static varve_status put_query(struct planner *self, const struct tokens *query, json_t *root,
                              bool changed, varve_error *err)
{
    const bool keeps_written = changed && self->makes_view;

    self->changed |= changed;
    buf_put_text(&self->text, keeps_written ? "WITH \"" WRITTEN_QUERY "\" AS (" : "");
    if (keeps_written || !changed)
        tokens_put(query, &self->text);
    buf_put_text(&self->text, keeps_written ? ") FROM (" : "");
    if (changed)
        TRY(tree_print(self->sql, root, &self->text, err));
    buf_put_text(&self->text, keeps_written ? ")" : "");
    return VARVE_OK;
}

static varve_status plan_query(struct planner *self, const struct tokens *query, json_t *root,
                               varve_error *err)
{
    struct plan *plan = self->plan;
    const bool is_whole = query->next == self->statement->next;
    struct resolution resolution = {self->sql, .before = {self->statement->next, query->next},
                                    .lasts = self->lasts, .files = plan->files};

    TRY(postgres_expand(self->sql, tree_query(root), &resolution.changed, err));
    if (is_whole)
        TRY(holes_make(self->sql, query, root, &plan->arena, &plan->holes, err));
    TRY(transform(&resolution, self->lasts ? NULL : plan, root, err));
    plan->is_for_once |= resolution.reads_the_past;
    plan->calls_macro |= resolution.calls_macro;
    if (is_whole && !resolution.calls_macro && !plan->is_plain) {
        plan->can_rerun = resolution.lake_reads == 1 && !resolution.reads_more &&
                          !first_queries_give_series(&plan->first);
        TRY(projection_read(tree_query(root), &plan->arena, &plan->projection, err));
    }
    return put_query(self, query, root, resolution.changed, err);
}

/* Takes the query that comes next, if one does. */
static varve_status take_query(struct planner *self, struct tokens *rest, varve_error *err)
{
    struct tokens after = *rest;
    const struct tokens query = tokens_take_until(&after, NULL);
    const struct slice written = tokens_text(&query);
    char *text = mem_strndup((const char *)written.data, written.length);
    json_t *root = NULL;

    varve_status rc = text ? tree_parse(self->sql, text, &root, err) : error_no_memory(err);
    if (root) {
        rc = plan_query(self, &query, root, err);
        *rest = after;
    }
    json_decref(root);
    mem_free(text);
    return rc;
}

/* Elsewhere FROM belongs to a change of rows, or to a function such as extract. */
static bool may_start_query(const struct tokens *statement, const struct tokens *rest)
{
    static const char *const at_start[] = {"FROM", "(",     "VALUES",    "TABLE",   "DESCRIBE",
                                           "DESC", "PIVOT", "SUMMARIZE", "UNPIVOT", NULL};
    static const char *const before_from[] = {"( FROM", "AS FROM", "TABLE FROM", NULL};

    if (tokens_peek(rest, "SELECT") || tokens_peek(rest, "WITH"))
        return true;
    if (rest->next == statement->next)
        return tokens_peek_any(rest, at_start);
    return tokens_peek_any(&(struct tokens){rest->next - 1, rest->end}, before_from) ||
           (tokens_peek(statement, "INSERT") && tokens_peek(rest, "FROM"));
}

static varve_status take_queries(struct planner *self, varve_error *err)
{
    const uint8_t *copied = self->statement->next->text.data;
    struct tokens rest = *self->statement;

    while (!tokens_at_end(&rest)) {
        const struct token *first = rest.next;

        /* DuckDB would read today's rows instead. */
        if (tokens_peek(&rest, "AT ( VERSION") || tokens_peek(&rest, "AT ( TIMESTAMP"))
            return error_set(err, VARVE_INVALID,
                             "AT (...) must follow the name of a table in a SELECT, as in "
                             "(FROM plant.sensor AT (VERSION => 3))");
        buf_put(&self->text, copied, (size_t)(first->text.data - copied));
        if (may_start_query(self->statement, &rest))
            TRY(take_query(self, &rest, err));
        if (rest.next == first)
            buf_put(&self->text, first->text.data, rest.next++->text.length);
        copied = rest.next[-1].text.data + rest.next[-1].text.length;
    }
    return buf_check(&self->text, err);
}

varve_status plan_statement(varve_sql *sql, const struct tokens *statement, struct plan *out,
                            varve_error *err)
{
    struct tokens rest = *statement;
    const struct tokens head = tokens_take_until(&rest, "AS");
    struct planner self = {sql, out, statement};

    if (tokens_peek(statement, "CREATE")) {
        self.makes_view =
            tokens_contain(&head, "TEMP VIEW") || tokens_contain(&head, "TEMPORARY VIEW");
        self.lasts = tokens_contain(&head, "VIEW") || tokens_contain(&head, "MACRO") ||
                     tokens_contain(&head, "FUNCTION");
    }
    out->files = json_array();
    if (!out->files)
        return error_no_memory(err);

    /* Its tree would be large, and there is nothing in it to plan. */
    if (tokens_at_end(statement) ||
        (tokens_peek(statement, "VALUES") && !tokens_contain(statement, "FROM")))
        return VARVE_OK;

    varve_status rc = take_queries(&self, err);
    if (rc == VARVE_OK && self.changed &&
        !(out->text = arena_strdup(&out->arena, buf_text(&self.text))))
        rc = error_no_memory(err);
    buf_reset(&self.text);
    return rc;
}

void plan_forget(struct plan *plan)
{
    json_decref(plan->files);
    arena_reset(&plan->arena);
    *plan = (struct plan){0};
}

void plan_put_text(const varve_sql *sql, const struct plan *plan, const struct tokens *statement,
                   struct buf *out)
{
    if (plan->text)
        holes_fill(sql, &plan->holes, plan->text, statement, out);
    else
        tokens_put(statement, out);
}

static varve_status put_view(struct resolution *resolution, struct buf *out, varve_error *err)
{
    json_t *root = NULL;
    varve_status rc;

    TRY(resolve_parse_view(resolution->sql, resolution->view, &root, err));
    TRY_DONE(transform(resolution, NULL, root, err));
    rc = tree_print(resolution->sql, root, out, err);
done:
    json_decref(root);
    return rc;
}

varve_status plan_stored_view(varve_sql *sql, const struct pin *pin, struct buf *out,
                              varve_error *err)
{
    return put_view(&(struct resolution){sql, .view = pin->stored_view, .is_binding = true}, out,
                    err);
}

varve_status plan_new_view(varve_sql *sql, const varve_view_definition *view, struct buf *out,
                           varve_error *err)
{
    return put_view(&(struct resolution){sql, .view = view}, out, err);
}

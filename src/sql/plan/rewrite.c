#include "sql/plan/rewrite.h"

#include "base/mem.h"

static rewrite_rule *const flattening[] = {split_pivot, flatten_subqueries};

/* Of the WHERE clause, which stays where it is. */
static rewrite_rule *const filtering[] = {flatten_values, keep_to_spans, choose_series,
                                          bound_times};

/* These need the SELECTs inside as they were written. */
static rewrite_rule *const outermost[] = {rewrite_ends, stack_windows};

/* Where several fit a node, the first wins. */
static rewrite_rule *const rules[] = {
    rewrite_windows,
    rewrite_asof,
    split_aggregates,
    free_order,
};

static rewrite_rule *const finishing[] = {rewrite_time_distances};

/* One going over the tree. */
struct rewriter {
    varve_sql *sql;
    rewrite_rule *on_entry; /* Is offered each query. May be NULL. */
    rewrite_rule *const *rules;
    size_t rule_count;
    bool stops_at_first;
    bool goes_outside_in; /* Each SELECT is first offered to `outermost`. */
    bool changed;
};

static enum verdict judge_no_window_route(json_t *node, void *context)
{
    (void)context;
    return tree_named_argument(node, "windows") ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

bool rewrite_reads_windows(json_t *from)
{
    return !tree_all(from, judge_no_window_route, NULL);
}

json_t *rewrite_note_names(const json_t *node)
{
    json_t *notes = json_array();

    for (size_t i = 0; notes && i < tree_count(node, "select_list"); i++) {
        const json_t *item = tree_item(node, "select_list", i);

        if (json_array_append_new(notes, *tree_text(item, "alias") ? json_null()
                                                                   : json_deep_copy(item)) != 0) {
            json_decref(notes);
            return NULL;
        }
    }
    return notes;
}

varve_status rewrite_keep_names(varve_sql *sql, const json_t *items_before, const json_t *node,
                                varve_error *err)
{
    struct buf name = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < json_array_size(items_before); i++) {
        json_t *before = json_array_get(items_before, i);
        json_t *after = tree_item(node, "select_list", i);

        if (json_is_null(before) || *tree_text(before, "alias") || *tree_text(after, "alias") ||
            tree_has_class(before, "STAR") || tree_same(before, after))
            continue;
        buf_clear(&name);
        TRY_DONE(tree_print_name(sql, before, &name, err));
        if (json_object_set_new(after, "alias", json_string(buf_text(&name))) != 0)
            TRY_DONE(error_no_memory(err));
    }
done:
    buf_reset(&name);
    return rc;
}

static varve_status visit(struct rewriter *rewriter, json_t *node, varve_error *err);

static varve_status visit_inside(struct rewriter *rewriter, json_t *node, varve_error *err)
{
    const char *key;
    json_t *member;

    for (size_t i = 0; i < json_array_size(node); i++)
        TRY(visit(rewriter, json_array_get(node, i), err));
    json_object_foreach(node, key, member)
    {
        TRY(visit(rewriter, member, err));
    }
    return VARVE_OK;
}

/* A rule that spells out a star names the items itself. */
static varve_status visit(struct rewriter *rewriter, json_t *node, varve_error *err)
{
    bool changed = false;
    varve_status rc;

    if (tree_is_leaf(node))
        return VARVE_OK;
    if (rewriter->on_entry && tree_has(node, "cte_map"))
        TRY(rewriter->on_entry(rewriter->sql, node, &rewriter->changed, err));
    if (!tree_is(node, "SELECT_NODE"))
        return visit_inside(rewriter, node, err);

    json_t *items_before = rewrite_note_names(node);
    if (!items_before)
        return error_no_memory(err);
    for (size_t i = 0; rewriter->goes_outside_in && i < COUNT_OF(outermost); i++)
        TRY_DONE(outermost[i](rewriter->sql, node, &rewriter->changed, err));
    if (json_array_size(items_before) != tree_count(node, "select_list")) {
        json_decref(items_before);
        items_before = rewrite_note_names(node);
    }
    TRY_DONE(items_before ? visit_inside(rewriter, node, err) : error_no_memory(err));
    TRY_DONE(rewrite_keep_names(rewriter->sql, items_before, node, err));
    for (size_t i = 0; i < rewriter->rule_count && !(changed && rewriter->stops_at_first); i++)
        TRY_DONE(rewriter->rules[i](rewriter->sql, node, &changed, err));
    rewriter->changed |= changed;

    if (changed && json_array_size(items_before) == tree_count(node, "select_list"))
        rc = rewrite_keep_names(rewriter->sql, items_before, node, err);
done:
    json_decref(items_before);
    return rc;
}

varve_status rewrite_all(varve_sql *sql, json_t *root, bool *changed, varve_error *err)
{
    struct rewriter passes[] = {
        {sql, flatten_with, flattening, COUNT_OF(flattening)},
        {sql, NULL, filtering, COUNT_OF(filtering)},
        {sql, NULL, rules, COUNT_OF(rules), true, true},
        {sql, NULL, finishing, COUNT_OF(finishing)},
    };

    *changed = false;
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        TRY(visit(&passes[i], root, err));
        *changed |= passes[i].changed;
    }
    return VARVE_OK;
}

varve_status rewrite_plain(varve_sql *sql, json_t *root, bool *changed, varve_error *err)
{
    static rewrite_rule *const plain[] = {free_order};
    struct rewriter pass = {sql, NULL, plain, COUNT_OF(plain)};

    TRY(visit(&pass, root, err));
    *changed |= pass.changed;
    return VARVE_OK;
}

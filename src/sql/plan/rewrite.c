#include "sql/plan/rewrite.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "scan/aggregate/measure.h"

#define MAX_CUES 24

/* Getting the tree costs as much as a small query, so a rule is tried only if the statement has
 * one of its cues. Where several rules fit a node, the first wins. */
static const struct {
    rewrite_rule *apply;
    const char *cues[MAX_CUES];
} rules[] = {
    {rewrite_first_row_number, {"QUALIFY"}},
    {rewrite_first_row_number_outside, {"row_number"}},
    {rewrite_distinct_on, {"DISTINCT ON"}},
    {rewrite_latest_aggregates,
     {"arg_max (", "argmax (", "max_by (", "arg_max_null (", "first (", "last (", "max ("}},
    {rewrite_newest_rows, {"LIMIT", "FETCH"}},
    {rewrite_grouped,
     {"GROUP BY", "count (", "sum (", "avg (", "mean (", "min (", "max (", "arg_min (", "arg_max (",
      "min_by (", "max_by (", "SELECT DISTINCT", "argmin (", "argmax (", "arg_min_null (",
      "arg_max_null (", "first (", "last (", "value_at ("}},
    {rewrite_joins,
     {"JOIN", "IN ( SELECT", "GROUP BY", "count (", "sum (", "avg (", "min (", "max ("}},
};

struct rewriter {
    varve_sql *sql;
    bool is_cued[COUNT_OF(rules)];
    bool changed;
};

static bool find_cues(const struct tokens *select, struct rewriter *rewriter)
{
    bool any = false;

    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        for (size_t j = 0; j < MAX_CUES && rules[i].cues[j] && !rewriter->is_cued[i]; j++)
            rewriter->is_cued[i] = tokens_contain(select, rules[i].cues[j]);
        for (size_t j = 0; j < MEASURE_COUNT && rules[i].apply == rewrite_grouped; j++)
            rewriter->is_cued[i] |= tokens_contain(select, MEASURES[j].name);
        any |= rewriter->is_cued[i];
    }
    return any;
}

static bool names_a_macro(const varve_sql *sql, const struct tokens *select)
{
    for (uint32_t i = 0; i < sql->macros.count; i++) {
        for (const struct token *token = select->next; token < select->end; token++) {
            struct slice name = token->text;

            if (name.length > 2 && name.data[0] == '"')
                name = slice_of(name.data + 1, name.length - 2);
            if (ascii_equal_fold(name, intern_key(&sql->macros, i)))
                return true;
        }
    }
    return false;
}

varve_status rewrite_keep_names(varve_sql *sql, const json_t *items_before, const json_t *node,
                                varve_error *err)
{
    struct buf name = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < json_array_size(items_before); i++) {
        json_t *before = json_array_get(items_before, i);
        json_t *after = tree_item(node, "select_list", i);

        if (*tree_text(before, "alias") || tree_has_class(before, "STAR") ||
            tree_same(before, after))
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

static varve_status visit(struct rewriter *rewriter, json_t *node, varve_error *err)
{
    bool changed = false;
    varve_status rc;

    if (!tree_is(node, "SELECT_NODE"))
        return visit_inside(rewriter, node, err);

    json_t *items_before = json_deep_copy(json_object_get(node, "select_list"));
    if (!items_before)
        return error_no_memory(err);
    TRY_DONE(visit_inside(rewriter, node, err));
    for (size_t i = 0; i < COUNT_OF(rules) && !changed; i++) {
        if (rewriter->is_cued[i])
            TRY_DONE(rules[i].apply(rewriter->sql, node, &changed, err));
    }
    rewriter->changed |= changed;
    rc = rewrite_keep_names(rewriter->sql, items_before, node, err);
done:
    json_decref(items_before);
    return rc;
}

varve_status rewrite_select(varve_sql *sql, const struct tokens *select, struct buf *out,
                            varve_error *err)
{
    struct rewriter rewriter = {sql};
    const struct slice original = tokens_text(select);
    json_t *root = NULL;
    varve_status rc;

    if (!tokens_contain(select, ".") || !find_cues(select, &rewriter) || names_a_macro(sql, select))
        return VARVE_OK;

    char *text = mem_strndup((const char *)original.data, original.length);
    if (!text)
        return error_no_memory(err);
    TRY_DONE(tree_parse(sql, text, &root, err));
    TRY_DONE(visit(&rewriter, root, err));
    if (rewriter.changed)
        rc = tree_print(sql, root, out, err);
done:
    json_decref(root);
    mem_free(text);

    /* DuckDB cannot write down every tree. Such a query runs as it is. */
    return rc == VARVE_INVALID || rc == VARVE_UNSUPPORTED ? VARVE_OK : rc;
}

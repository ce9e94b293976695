#include "write/append/resends.h"

#include "table/chain.h"
#include "table/exactness.h"
#include "table/replaced.h"
#include "write/lookup.h"

void resends_reset(struct resends *resends)
{
    vector_reset(&resends->rows);
    *resends = (struct resends){0};
}

struct comparison {
    struct resends *resends;
    const struct load *load;
    uint8_t *resent; /* A bitmap of positions; NULL until a row has a copy. */
};

static bool has_no_news(const struct load *load, uint32_t position, const struct vector *stored,
                        size_t stored_row)
{
    const enum dedup_rule rule = load->state->contract.dedup_rule;
    const uint32_t *order = (const uint32_t *)load->order.data;

    /* Such a row is yet to take values from the copies before it. */
    if (rule == DEDUP_MERGE && position && order[position - 1] & ROW_DROPPED)
        return false;
    for (size_t i = 0; i < stored->child_count; i++) {
        const struct vector *ours = &load->columns[i];

        if (!is_value_column(load->state, i) ||
            (rule == DEDUP_MERGE && vector_is_null(ours, order[position])))
            continue;
        if (!rows_are_identical(ours, order[position], &stored->children[i], stored_row))
            return false;
    }
    return true;
}

static varve_status compare(void *context, const struct matches *matches, varve_error *err)
{
    struct comparison *self = context;
    const bool loses = self->load->state->contract.dedup_rule == DEDUP_FIRST;

    if (!self->resent)
        TRY(MEM_NEW(self->resent, bitmap_bytes(self->load->rows), err));
    for (size_t i = 0; i < matches->count; i++) {
        const uint32_t position = matches->positions[i];
        const bool is_same = has_no_news(self->load, position, matches->stored, matches->rows[i]);

        bit_put(self->resent, position, is_same || loses);
        self->resends->differing += !is_same && loses;
        self->resends->others_have_copies |= !is_same && !loses;
    }
    return VARVE_OK;
}

varve_status resends_take(struct resends *resends, struct load *load, varve_error *err)
{
    struct comparison self = {resends, load};
    struct view view;
    bool is_exact;
    varve_status rc;

    TRY(table_is_exact(load->state, &is_exact, err));
    if (!is_exact || !load->state->contract.mask_replaced)
        return VARVE_OK;

    TRY_DONE(view_init_deduped(&view, load->state, err));
    TRY_DONE(lookup_run(&(struct lookup){load, &view, view.schema, compare, &self}, err));
    if (self.resent)
        TRY_DONE(load_take_rows(load, self.resent, &resends->rows, err));
    resends->seen = load->state;
done:
    mem_free(self.resent);
    view_reset(&view);

    /* A slow input can outlast the files of the state that it began on; see also masks.c. */
    return rc == VARVE_NOT_FOUND || rc == VARVE_CORRUPT ? VARVE_OK : rc;
}

/* At the commit. */

static varve_status has_same_rows(const struct table_state *seen, const struct table_state *base,
                                  bool *same, varve_error *err)
{
    const struct snapshot *snapshot = seen->metadata->snapshot;
    const struct file_set *files;

    *same = chain_only_grew(seen->metadata, base->metadata);
    if (!*same || !snapshot || snapshot->id == base->metadata->snapshot->id)
        return VARVE_OK;
    TRY(table_state_files(base, &files, err));
    *same = !file_set_has_later(files, snapshot->sequence_number);
    return VARVE_OK;
}

struct held_rows {
    struct batch_source source;
    const struct vector *rows; /* NULL once they have been given out. */
    struct vector copy;
};

static varve_status next_held(struct batch_source *source, struct vector **batch, varve_error *err)
{
    struct held_rows *self = (struct held_rows *)source;

    *batch = NULL;
    if (!self->rows)
        return VARVE_OK;
    TRY(vector_init(&self->copy, source->schema, VECTOR_FLAT, err));
    TRY(vector_append_range(&self->copy, self->rows, 0, self->rows->length, err));
    self->rows = NULL;
    *batch = &self->copy;
    return VARVE_OK;
}

varve_status resends_confirm(const struct resends *resends, struct transaction *transaction,
                             const struct table_state *base, bool *holds, varve_error *err)
{
    struct held_rows held = {{resends->rows.type, next_held}, &resends->rows};

    *holds = false;
    if (resends->seen)
        TRY(has_same_rows(resends->seen, base, holds, err));
    if (*holds || !resends->rows.length)
        return VARVE_OK;

    /* The commit sees to this only for files that were added before it began. */
    if (replaced_stamp(resends->seen->metadata) != replaced_stamp(base->metadata))
        return error_set(err, VARVE_CONFLICT, "the table has been replaced meanwhile");

    const varve_status rc = write_rows_in_attempt(transaction, resends->seen, &held.source, err);
    vector_reset(&held.copy);
    return rc;
}

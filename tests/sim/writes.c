/* The operations that change rows. Each makes an intent, and sends it under its batch id. */
#include "base/mem.h"
#include "base/number_text.h"
#include "column/arrow/stream.h"
#include "sim/sim.h"

/* Few enough times that writers keep replacing each other's rows, over three chunks. */
#define SLOT_US (8 * US_PER_HOUR)
#define SLOTS 7
#define MOST_VALUE 999

static int64_t pick_time(struct sim *sim, size_t slots)
{
    return (sim->now_us / SLOT_US - (int64_t)sim_pick(sim, slots)) * SLOT_US;
}

static int64_t pick_value(struct sim *sim)
{
    return sim_pick(sim, 4) ? 1 + (int64_t)sim_pick(sim, MOST_VALUE) : READINGS_NULL;
}

static struct reading pick_reading(struct sim *sim, size_t slots)
{
    struct reading row = {.batch = sim->batches};

    row.device = (int64_t)sim_pick(sim, (size_t)sim->devices);
    row.time_us = pick_time(sim, slots);
    row.value = pick_value(sim);
    return row;
}

/* One that the table has, if it has any. */
static struct reading pick_known_reading(struct sim *sim)
{
    const struct rows *rows = &sim->commits[sim->version].rows;

    return rows->count ? rows->items[sim_pick(sim, rows->count)].reading : pick_reading(sim, SLOTS);
}

static void pick_rows(struct sim *sim, bool resends, struct readings *rows)
{
    const size_t slots = SIM_PICK_OF(sim, size_t, 1, 2, SLOTS);
    const bool adds_some = sim_pick(sim, 2);

    for (size_t left = 1 + sim_pick(sim, 8); left; left--) {
        const bool is_new = !resends || (adds_some && sim_pick(sim, 2));
        const struct reading row = is_new ? pick_reading(sim, slots) : pick_known_reading(sim);

        SIM_MUST(sim, readings_add(rows, row, &err));
    }
}

static const struct condition EVERY_ROW = {{INT64_MIN, INT64_MIN, INT64_MIN, READINGS_NULL},
                                           {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX}};

/* Conditions on the batch and the value hold for some copies of a row and not for others. */
static struct condition pick_condition(struct sim *sim)
{
    const struct reading row = pick_known_reading(sim);
    const char *columns =
        SIM_PICK_OF(sim, const char *, "dt", "dt", "dt", "d", "t", "b", "b", "v", "dv", "tv", "");
    struct condition condition = EVERY_ROW;

    if (strchr(columns, 'd'))
        condition.least.device = condition.most.device = row.device;
    if (strchr(columns, 't')) {
        condition.least.time_us = row.time_us - SLOT_US * SIM_PICK_OF(sim, int64_t, 0, 0, 1, 3);
        condition.most.time_us = row.time_us;
    }
    if (strchr(columns, 'b'))
        condition.least.batch = condition.most.batch = row.batch;
    if (strchr(columns, 'v'))
        condition.least.value = MAX(row.value, MOST_VALUE / 2);
    return condition;
}

struct filter {
    char device[NUMBER_TEXT_SIZE];
    varve_literal values[5];
    varve_filter terms[5];
    varve_filter all;
};

static void add_term(struct filter *filter, varve_filter_op op, const char *column,
                     varve_literal value)
{
    const size_t i = filter->all.child_count++;

    filter->values[i] = value;
    filter->terms[i] = (varve_filter){op, column, &filter->values[i], 1};
}

static const varve_filter *make_filter(const struct condition *condition, struct filter *filter)
{
    const struct reading *least = &condition->least;

    filter->all = (varve_filter){.children = filter->terms};
    int64_format(least->device, filter->device);
    if (least->device != INT64_MIN)
        add_term(filter, VARVE_FILTER_IN, "device",
                 (varve_literal){VARVE_LITERAL_TEXT, .bytes = filter->device,
                                 .length = strlen(filter->device)});
    if (least->time_us != INT64_MIN) {
        add_term(filter, VARVE_FILTER_GREATER_EQUAL, "ts",
                 (varve_literal){VARVE_LITERAL_TIMESTAMP_US, least->time_us});
        add_term(filter, VARVE_FILTER_LESS_EQUAL, "ts",
                 (varve_literal){VARVE_LITERAL_TIMESTAMP_US, condition->most.time_us});
    }
    if (least->batch != INT64_MIN)
        add_term(filter, VARVE_FILTER_IN, "batch",
                 (varve_literal){VARVE_LITERAL_INTEGER, least->batch});
    if (least->value != READINGS_NULL)
        add_term(filter, VARVE_FILTER_GREATER_EQUAL, "value",
                 (varve_literal){VARVE_LITERAL_INTEGER, least->value});
    return filter->all.child_count ? &filter->all : NULL;
}

static varve_status call_append(varve_table *table, const struct intent *intent,
                                const char *batch_id, varve_change_result *result, varve_error *err)
{
    const varve_append_options options = {sizeof options, batch_id};
    varve_append_result appended = {.struct_size = sizeof appended};
    struct ArrowArrayStream rows;

    TRY(readings_stream(&intent->rows, &rows, err));
    TRY(varve_table_append(table, &rows, &options, &appended, err));
    result->duplicate = appended.duplicate;
    result->maintenance = appended.maintenance;
    return VARVE_OK;
}

/* The rows of a stream without their last column, the value. */
struct keys_and_batch {
    struct batch_source source;
    struct batch_source *input;
    struct type schema;
    struct vector batch;
};

static varve_status next_without_value(struct batch_source *source, struct vector **batch,
                                       varve_error *err)
{
    struct keys_and_batch *self = (struct keys_and_batch *)source;

    TRY(self->input->next(self->input, batch, err));
    if (!*batch)
        return VARVE_OK;
    vector_reset(&self->batch);
    TRY(vector_init(&self->batch, &self->schema, VECTOR_FLAT, err));
    for (size_t i = 0; i < self->schema.field_count; i++)
        vector_swap(&self->batch.children[i], &(*batch)->children[i]);
    self->batch.length = (*batch)->length;
    *batch = &self->batch;
    return VARVE_OK;
}

static void close_without_value(struct batch_source *source)
{
    struct keys_and_batch *self = (struct keys_and_batch *)source;

    vector_reset(&self->batch);
    self->input->close(self->input);
}

static varve_status call_merge(varve_table *table, const struct intent *intent,
                               const varve_change_options *options, varve_change_result *result,
                               varve_error *err)
{
    struct keys_and_batch some = {{&some.schema, next_without_value, close_without_value}};
    struct ArrowArrayStream rows;

    TRY(readings_stream(&intent->rows, &rows, err));
    if (intent->keeps_value) {
        TRY(arrow_source_open(&rows, NULL, NULL, &some.input, err));
        some.schema = *some.input->schema;
        some.schema.field_count--;
        TRY(arrow_stream_export(&some.source, NULL, &rows, err));
    }
    return varve_table_merge(table, &rows, options, result, err);
}

static void trace_intent(const struct process *process, const struct intent *intent)
{
    const struct condition *where = &intent->condition;
    static const char *const KINDS[] = {NULL,      "appends",    "deletes",
                                        "updates", "overwrites", "merges"};

    sim_trace(process, "batch %" PRId64 " %s", intent->batch, KINDS[intent->kind]);
    if (intent->kind != INTENT_APPEND)
        sim_trace(process, "  from " READING_FORMAT " to " READING_FORMAT,
                  READING_ARGS(&where->least), READING_ARGS(&where->most));
    if (intent->kind == INTENT_UPDATE)
        sim_trace(process, "  sets the value %" PRId64, intent->value);
    for (size_t i = 0; i < intent->rows.count; i++)
        sim_trace(process, "  adds " READING_FORMAT, READING_ARGS(&intent->rows.rows[i]));
}

varve_status intent_call(struct process *process, varve_table *table, const struct intent *intent,
                         bool with_batch_id, varve_change_result *result, varve_error *err)
{
    char number[NUMBER_TEXT_SIZE];
    const char *batch_id = with_batch_id ? number : NULL;
    const varve_change_options options = {sizeof options, batch_id, .replace_unseen = true};
    const varve_assignment set = {
        "value",
        {intent->value == READINGS_NULL ? VARVE_LITERAL_NULL : VARVE_LITERAL_INTEGER,
         intent->value},
    };
    struct ArrowArrayStream rows;
    struct filter room;
    const varve_filter *filter = make_filter(&intent->condition, &room);

    int64_format(intent->batch, number);
    trace_intent(process, intent);
    switch (intent->kind) {
    case INTENT_DELETE:
        return varve_table_delete(table, filter, &options, result, err);
    case INTENT_UPDATE:
        return varve_table_update(table, filter, &set, 1, &options, result, err);
    case INTENT_OVERWRITE:
        TRY(readings_stream(&intent->rows, &rows, err));
        return varve_table_overwrite(table, filter, &rows, &options, result, err);
    case INTENT_MERGE:
        return call_merge(table, intent, &options, result, err);
    default:
        return call_append(table, intent, batch_id, result, err);
    }
}

/* Each key once, and about half of them known. */
static void pick_merge(struct sim *sim, struct intent *out)
{
    out->keeps_value = sim_pick(sim, 2);
    for (size_t left = 1 + sim_pick(sim, 6); left; left--) {
        struct reading row = sim_pick(sim, 2) ? pick_known_reading(sim) : pick_reading(sim, 2);
        bool is_repeated = false;

        row.batch = sim->batches;
        row.value = out->keeps_value ? READINGS_NULL : pick_value(sim);
        for (size_t i = 0; i < out->rows.count; i++)
            is_repeated |=
                out->rows.rows[i].device == row.device && out->rows.rows[i].time_us == row.time_us;
        if (!is_repeated)
            SIM_MUST(sim, readings_add(&out->rows, row, &err));
    }
}

void intent_pick(struct sim *sim, enum intent_kind kind, bool resends, struct intent *out)
{
    if (kind == INTENT_MERGE && !sim->newest->contract.dedup)
        kind = INTENT_UPDATE;
    *out = (struct intent){kind, sim->batches, .condition = EVERY_ROW};
    if (kind == INTENT_TRANSACTION)
        transaction_pick(sim, out);
    else if (kind == INTENT_MERGE)
        pick_merge(sim, out);
    else if (kind != INTENT_APPEND)
        out->condition = pick_condition(sim);
    if (kind == INTENT_UPDATE)
        out->value = pick_value(sim);
    if (kind == INTENT_APPEND || kind == INTENT_OVERWRITE)
        pick_rows(sim, resends, &out->rows);
}

bool intent_is_past_retention(const struct sim *sim, const struct intent *intent, varve_status rc,
                              const varve_error *err)
{
    return rc == VARVE_INVALID &&
           (intent->kind == INTENT_OVERWRITE || intent->kind == INTENT_MERGE) &&
           sim->newest->contract.retention_us != SETTING_NONE &&
           strstr(err->message, "before the table's retention");
}

void intent_reset(struct intent *intent)
{
    for (size_t i = 0; i < intent->step_count; i++)
        intent_reset(&intent->steps[i]);
    mem_free(intent->steps);
    readings_reset(&intent->rows);
    *intent = (struct intent){0};
}

static varve_status send_intent(struct process *process, enum intent_kind kind, bool resends,
                                varve_error *err)
{
    struct sim *sim = process->sim;
    struct intent *intent = &process->intent;
    const size_t landed_before = intent->landed_in;
    varve_change_result result = {.struct_size = sizeof result};

    if (!intent->kind) {
        sim->batches++;
        intent_pick(sim, kind, resends, intent);
    }

    const varve_status rc = intent->kind == INTENT_TRANSACTION
                                ? transaction_call(process, &result, err)
                                : intent_call(process, process->table, intent, true, &result, err);

    if (process->crashed)
        return rc;
    check_outcome(process, landed_before, rc, result.duplicate);
    sim->tally.unknown_outcomes += rc == VARVE_COMMIT_UNKNOWN;

    if (!intent_is_past_retention(sim, intent, rc, err))
        TRY(rc);

    if (result.maintenance.code != VARVE_OK)
        check_failure(process, "the maintenance after a write", &result.maintenance);
    sim->tally.acknowledged += rc == VARVE_OK;
    sim->tally.duplicates += result.duplicate;
    intent_reset(intent);
    return VARVE_OK;
}

varve_status send_append(struct process *process, varve_error *err)
{
    return send_intent(process, INTENT_APPEND, false, err);
}

/* Without dedup, the model could not tell the equal rows of two batches apart. */
varve_status send_copies(struct process *process, varve_error *err)
{
    return send_intent(process, INTENT_APPEND, process->sim->newest->contract.dedup, err);
}

varve_status send_delete(struct process *process, varve_error *err)
{
    return send_intent(process, INTENT_DELETE, false, err);
}

varve_status send_update(struct process *process, varve_error *err)
{
    return send_intent(process, INTENT_UPDATE, false, err);
}

varve_status send_overwrite(struct process *process, varve_error *err)
{
    return send_intent(process, INTENT_OVERWRITE, false, err);
}

varve_status send_merge(struct process *process, varve_error *err)
{
    return send_intent(process, INTENT_MERGE, false, err);
}

varve_status send_transaction(struct process *process, varve_error *err)
{
    return send_intent(process, INTENT_TRANSACTION, false, err);
}

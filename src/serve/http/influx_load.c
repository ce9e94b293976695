/* Lines are judged against a table as it was last seen. Those that would change it are judged again
 * under a lock, so that two requests cannot give one new column or table two meanings. If the
 * table then refuses the change, only the lines that need it are refused. */
#include <pthread.h>

#include "base/hash.h"
#include "base/mem.h"
#include "column/arrow/schema.h"
#include "iceberg/catalog/name.h"
#include "serve/http/influx.h"
#include "varve/merge.h"

#define CHANGE_LOCKS 64

/* Another process may keep changing the table first. */
#define MOST_ATTEMPTS 8

struct idle_points {
    struct points points;
    struct idle_points *next;
};

struct influx {
    size_t most_columns;
    pthread_mutex_t change_locks[CHANGE_LOCKS]; /* By the hash of a table's name. */

    pthread_mutex_t lock;     /* Guards `idle`. */
    struct idle_points *idle; /* At most one for each worker. */
};

varve_status influx_new(size_t most_columns, struct influx **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    (*out)->most_columns = most_columns;
    pthread_mutex_init(&(*out)->lock, NULL);
    for (size_t i = 0; i < CHANGE_LOCKS; i++)
        pthread_mutex_init(&(*out)->change_locks[i], NULL);
    return VARVE_OK;
}

void influx_free(struct influx *influx)
{
    if (!influx)
        return;
    for (struct idle_points *idle; (idle = influx->idle); mem_free(idle)) {
        influx->idle = idle->next;
        points_reset(&idle->points);
    }
    for (size_t i = 0; i < CHANGE_LOCKS; i++)
        pthread_mutex_destroy(&influx->change_locks[i]);
    pthread_mutex_destroy(&influx->lock);
    mem_free(influx);
}

/* Tables. */

static bool is_refusal(const struct influx_load *load, varve_status rc)
{
    return rc != VARVE_OK && request_status_of(load->request, rc) == STATUS_BAD_REQUEST;
}

/* Two measurements may have one name once it is made fit for a table. */
static varve_status check_owner(const varve_contract *contract, const char *table,
                                struct slice measurement, varve_error *err)
{
    char *owner;

    varve_status rc = varve_contract_get(contract, PROPERTY_MEASUREMENT, &owner, err);
    if (owner && !slice_equal(slice_of_text(owner), measurement))
        rc = error_set(err, VARVE_INVALID, "the measurements '%s' and '%.*s' would share %s", owner,
                       SLICE_ARGS(measurement), table);
    varve_free(owner);
    return rc;
}

static varve_status read_switch(const varve_contract *contract, const char *name, bool *out,
                                varve_error *err)
{
    char *value;

    TRY(varve_contract_get(contract, name, &value, err));
    *out = value && strcmp(value, "false") != 0;
    varve_free(value);
    return VARVE_OK;
}

static varve_status read_contract(const varve_contract *contract, struct slice measurement,
                                  struct point_target *out, varve_error *err)
{
    const char *const *key;
    const size_t key_count = varve_contract_key(contract, &key);

    TRY(check_owner(contract, out->name, measurement, err));
    out->time_column = varve_contract_time_column(contract);
    out->ingest_column = varve_contract_ingest_time_column(contract);
    out->series_key.count = varve_contract_series_key(contract, &key);
    out->series_key.names = (const char **)key;
    TRY(read_switch(contract, "dedup", &out->dedups, err));

    /* A longer key has fields in it, which tell points apart. */
    if (!out->time_column || key_count != out->series_key.count + 1)
        return VARVE_OK;
    return read_switch(contract, "dedup-assumed", &out->drops_copies, err);
}

static varve_status read_schema(struct arena *arena, const varve_view *view,
                                const struct type **out, varve_error *err)
{
    struct ArrowSchema schema;
    struct type *type;

    TRY(ARENA_NEW(arena, type, 1, err));
    TRY(varve_view_schema(view, &schema, err));

    const varve_status rc = arrow_schema_import(arena, &schema, ARROW_FOR_DATA, type, err);
    schema.release(&schema);
    *out = type;
    return rc;
}

static varve_status look_up(struct influx_load *load, struct slice measurement,
                            struct point_target *out, varve_error *err)
{
    struct arena *arena = request_arena(load->request);
    varve_table *table;
    varve_view *view;

    if (memchr(measurement.data, 0, measurement.length))
        return error_set(err, VARVE_INVALID, "the measurement has a zero byte");

    char *name = arena_format(arena, "%s.%s", load->namespace, (const char *)measurement.data);
    if (!name)
        return error_no_memory(err);
    table_name_part_mend(name + strlen(load->namespace) + 1, measurement.length);
    *out = (struct point_target){name, .dedups = true,
                                 .most_columns = request_influx(load->request)->most_columns};
    TRY(request_table(load->request, name, &table, err));
    if (!table)
        return VARVE_OK;
    TRY(buf_reserve(&load->views, sizeof(varve_view *), err));
    TRY(table_glance(table, &view, err));
    buf_put(&load->views, &view, sizeof(varve_view *));
    TRY(read_schema(arena, view, &out->schema, err));
    return read_contract(varve_view_contract(view), measurement, out, err);
}

/* The token's reach has been checked, so VARVE_INVALID is about this measurement alone. */
static varve_status describe(void *context, struct slice measurement, struct point_target *out,
                             varve_error *err)
{
    const varve_status rc = look_up(context, measurement, out, err);

    return is_refusal(context, rc) ? error_recode(err, VARVE_INVALID) : rc;
}

/* Points without a time may use only microseconds that no other request has. How many they need
 * shows once they have been read. */
static varve_status read_points(struct influx_load *load, varve_error *err)
{
    struct points *points = load->points;

    for (int64_t taken_us = 1;; points_clear(points)) {
        points->now_us = request_take_times(load->request, (uint64_t)taken_us);
        TRY(points_read(points, request_body(load->request), err));
        if (points->untimed_span_us < taken_us)
            return VARVE_OK;
        taken_us = points->untimed_span_us + 1;
    }
}

varve_status influx_load_read(struct influx_load *load, varve_error *err)
{
    struct influx *influx = request_influx(load->request);

    pthread_mutex_lock(&influx->lock);

    struct idle_points *idle = influx->idle;
    if (idle)
        influx->idle = idle->next;
    pthread_mutex_unlock(&influx->lock);
    if (!idle)
        TRY(MEM_NEW(idle, 1, err));
    load->points = &idle->points;
    load->points->unit_ns = load->unit_ns;
    load->points->describe = describe;
    load->points->context = load;

    const varve_status rc = read_points(load, err);
    if (rc == VARVE_LIMIT)
        return request_fail(load->request, STATUS_TOO_LARGE, err, "send the body in parts: %s",
                            err->message);
    return rc;
}

void influx_load_end(struct influx_load *load)
{
    struct influx *influx = request_influx(load->request);
    struct idle_points *idle = (struct idle_points *)load->points;

    if (!idle)
        return;
    points_clear(load->points);
    for (size_t i = 0; i < load->views.length / sizeof(varve_view *); i++)
        varve_view_close(((varve_view **)load->views.data)[i]);
    buf_reset(&load->views);
    pthread_mutex_lock(&influx->lock);
    idle->next = influx->idle;
    influx->idle = idle;
    pthread_mutex_unlock(&influx->lock);
}

/* Writing. */

static varve_status deliver(struct influx_load *load, struct point_table *table, varve_error *err)
{
    struct vector batch = {0};
    struct name_list tags;
    struct buf key = {0};
    varve_status rc;

    TRY_DONE(points_take_batch(load->points, table, &batch, &tags, err));
    for (size_t i = 0; i < tags.count; i++)
        buf_put_format(&key, "%s%s", i ? "," : "", tags.names[i]);
    TRY_DONE(buf_check(&key, err));

    const varve_property settings[] = {
        {"time-column", LINE_TIME_COLUMN},
        {"dedup", "merge"},
        {PROPERTY_MEASUREMENT, (const char *)table->measurement->text.data},
        {"series-key", buf_text(&key)},
    };
    const struct delivery delivery = {table->target.name, NULL,
                                      settings,           COUNT_OF(settings) - !tags.count,
                                      tags.names,         tags.count};
    TRY_DONE(request_write_batch(load->request, &delivery, &batch, err));
    load->written += table->rows;
done:
    vector_reset(&batch);
    buf_reset(&key);
    return rc;
}

static bool have_same_columns(const struct point_target *a, const struct point_target *b)
{
    return a->schema && b->schema ? type_equal(a->schema, b->schema) : a->schema == b->schema;
}

/* `failure` is why the rows were refused as they were last judged, or NULL. */
static varve_status judge_again(struct influx_load *load, struct point_table *table,
                                const char *failure, varve_error *err)
{
    struct point_target target;

    TRY(describe(load, table->measurement->text, &target, err));
    if (have_same_columns(&target, &table->target)) {
        if (!failure)
            return VARVE_OK;
        if (!target.schema || !point_table_outgrows(table))
            return error_set(err, VARVE_INVALID, "%s", failure);
        target.cannot_widen = table->widens ? failure : table->target.cannot_widen;
        target.cannot_add = table->widens ? NULL : failure;
    }
    return points_reread(load->points, table, &target, err);
}

static varve_status write_with_care(struct influx_load *load, struct point_table *table,
                                    const char *failure, varve_error *err)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        varve_status rc = judge_again(load, table, failure, err);

        if (rc == VARVE_INVALID)
            return points_refuse(load->points, table, err->message, err);
        if (rc == VARVE_OK && table->rows)
            rc = deliver(load, table, err);
        if (!is_refusal(load, rc))
            return rc;
        failure = arena_strdup(request_arena(load->request), err->message);
        if (!failure)
            return error_no_memory(err);
    }
    return error_set(err, VARVE_CONFLICT, "the columns of %s keep changing; try again",
                     table->target.name);
}

static varve_status write_table(struct influx_load *load, struct point_table *table,
                                varve_error *err)
{
    const uint64_t hash = hash_bytes(slice_of_text(table->target.name));
    pthread_mutex_t *lock = &request_influx(load->request)->change_locks[hash % CHANGE_LOCKS];
    const bool outgrows = point_table_outgrows(table);
    varve_error failure = {0};

    if (!outgrows) {
        const varve_status rc = deliver(load, table, &failure);

        if (!is_refusal(load, rc))
            return rc == VARVE_OK ? rc : error_copy(err, &failure);
    }
    pthread_mutex_lock(lock);

    const varve_status rc = write_with_care(load, table, outgrows ? NULL : failure.message, err);
    pthread_mutex_unlock(lock);
    return rc;
}

varve_status influx_load_write(struct influx_load *load, varve_error *err)
{
    for (size_t i = 0; i < points_table_count(load->points); i++) {
        struct point_table *table = points_table_at(load->points, i);

        if (table->rows)
            TRY(write_table(load, table, err));
    }
    return VARVE_OK;
}

/* Writers among threads, their callbacks, and the row reader. */
#include <math.h>
#include <semaphore.h>
#include <stdio.h>

#include "api/lake.h"
#include "base/time_text.h"
#include "column/arrow/stream.h"
#include "store/intercept.h"
#include "support/one_batch.h"
#include "support/writing.h"

enum {
    CLIENTS = 4,
    REQUESTS = 60,
    SINGLE_ROWS = 20000,
};

struct client {
    varve_writer *writer;
    int64_t device;
    sem_t answered;
    atomic_int duplicates;
    _Atomic varve_status outcome;
    int failures;
};

static void hear(void *context, bool duplicate, const varve_error *failure)
{
    struct client *client = context;

    client->duplicates += duplicate;
    if (failure)
        client->outcome = failure->code;
    sem_post(&client->answered);
}

static varve_status send_row(struct client *client, int64_t number, const char *id, bool no_wait,
                             varve_error *err)
{
    const varve_batch_options options = {sizeof options, id, hear, client, no_wait};

    return writing_append(client->writer, client->device, number, &options, err);
}

/* Sends each request twice, and waits for both answers. */
static void *run_client(void *context)
{
    struct client *client = context;
    char id[32];

    for (int i = 0; i < REQUESTS; i++) {
        snprintf(id, sizeof id, "%d/%d", (int)client->device, i);
        for (int copy = 0; copy < 2; copy++)
            client->failures += send_row(client, i, id, false, NULL) != VARVE_OK;
        for (int copy = 0; copy < 2 && !client->failures; copy++)
            sem_wait(&client->answered);
        if (i % 25 == client->device)
            client->failures += varve_writer_flush(client->writer, NULL) != VARVE_OK;
    }
    return NULL;
}

static void share_a_writer(const char *journal)
{
    const varve_writer_options options = {sizeof options, .every_us = 5 * US_PER_MS,
                                          .buffer_bytes = 100000, .journal = journal};
    varve_lake *lake = writing_open_lake("memory://lake");
    varve_writer_counts totals = {sizeof totals};
    struct client clients[CLIENTS] = {0};
    pthread_t threads[CLIENTS];
    int64_t counts[CLIENTS + 1];
    varve_writer *writer;

    writing_create_table(lake);
    assert_ok(varve_writer_open(lake, READINGS_TABLE, &options, &writer, &err));
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = (struct client){writer, i};
        sem_init(&clients[i].answered, 0, 0);
        assert_int_equal(pthread_create(&threads[i], NULL, run_client, &clients[i]), 0);
    }
    for (int i = 0; i < SINGLE_ROWS; i++)
        assert_ok(writing_write(writer, CLIENTS, i, &err));
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(threads[i], NULL);
    assert_ok(varve_writer_flush(writer, &err));
    varve_writer_get_counts(writer, &totals);
    assert_int_equal(totals.rows_committed, CLIENTS * REQUESTS + SINGLE_ROWS);
    assert_int_equal(totals.buffer_bytes + totals.journal_bytes, 0);
    assert_ok(varve_writer_close(writer, &err));

    writing_count(lake, counts, CLIENTS + 1);
    assert_int_equal(counts[CLIENTS], SINGLE_ROWS);
    for (int i = 0; i < CLIENTS; i++) {
        assert_int_equal(clients[i].failures + (int)clients[i].outcome, 0);
        assert_int_equal(counts[i], REQUESTS);

        /* A journal answers before the commit, and may not yet know of a copy that races with it.
         */
        assert_in_range(clients[i].duplicates, journal ? 1 : REQUESTS, REQUESTS);
    }
    varve_lake_close(lake);
}

static void threads_share_commits(void **state)
{
    share_a_writer(NULL);
}

static void threads_share_a_journal(void **state)
{
    char *folder = unit_make_folder();

    share_a_writer(folder);
    unit_remove_folder(folder);
}

/* A store that is held up, or down. */

struct trouble {
    pthread_mutex_t gate;
    atomic_bool is_down;
};

static varve_status obstruct(void *context, enum store_call call, const char *location,
                             varve_error *err)
{
    struct trouble *trouble = context;

    pthread_mutex_lock(&trouble->gate);
    pthread_mutex_unlock(&trouble->gate);
    return trouble->is_down ? error_set(err, VARVE_IO, "the store is down") : VARVE_OK;
}

static varve_lake *open_troubled(struct trouble *trouble, const char *journal,
                                 struct client *client)
{
    const varve_writer_options options = {sizeof options, .buffer_bytes = 20000, .journal = journal,
                                          .every_us = journal ? 1 : US_PER_HOUR};
    varve_lake *lake = writing_open_lake("memory://lake");

    writing_create_table(lake);
    store_intercept(lake->store, (struct store_interceptor){obstruct, NULL, trouble});
    sem_init(&client->answered, 0, 0);
    assert_ok(varve_writer_open(lake, READINGS_TABLE, &options, &client->writer, &err));
    return lake;
}

static void a_full_buffer_refuses_at_once_and_what_waited_shares_a_commit(void **state)
{
    struct trouble trouble = {PTHREAD_MUTEX_INITIALIZER};
    struct client client = {0};
    varve_lake *lake = open_troubled(&trouble, NULL, &client);
    varve_writer_counts totals = {sizeof totals};
    int64_t taken = 0;

    pthread_mutex_lock(&trouble.gate);
    while (send_row(&client, taken, NULL, true, NULL) == VARVE_OK)
        taken++;
    assert_fails(send_row(&client, taken, NULL, true, &err), VARVE_CONFLICT, "is full");
    assert_in_range(taken, 10, 200);
    assert_int_equal(sem_trywait(&client.answered), -1);
    pthread_mutex_unlock(&trouble.gate);
    for (int64_t i = 0; i < taken; i++)
        sem_wait(&client.answered);
    varve_writer_get_counts(client.writer, &totals);
    assert_in_range(totals.commits, 1, 2);
    writing_finish(lake, client.writer, taken);
}

static void in_an_outage_those_who_wait_are_told_and_other_rows_are_kept(void **state)
{
    struct trouble trouble = {PTHREAD_MUTEX_INITIALIZER};
    struct client client = {0};
    varve_lake *lake = open_troubled(&trouble, NULL, &client);
    int64_t taken = 1;

    trouble.is_down = true;
    assert_ok(writing_write(client.writer, 0, 0, &err));
    assert_ok(send_row(&client, 0, NULL, false, &err));
    sem_wait(&client.answered);
    assert_int_equal(client.outcome, VARVE_IO);
    while (writing_write(client.writer, 0, taken, NULL) == VARVE_OK)
        taken++;
    assert_fails(writing_write(client.writer, 0, taken, &err), VARVE_IO, "is full");
    assert_fails(varve_writer_flush(client.writer, &err), VARVE_IO, "the store is down");
    trouble.is_down = false;
    writing_finish(lake, client.writer, taken);
}

static void a_journal_answers_while_the_store_hangs(void **state)
{
    struct trouble trouble = {PTHREAD_MUTEX_INITIALIZER};
    struct client client = {0};
    char *folder = unit_make_folder();
    varve_lake *lake = open_troubled(&trouble, folder, &client);

    pthread_mutex_lock(&trouble.gate);
    for (int i = 0; i < 20; i++) {
        assert_ok(send_row(&client, i, NULL, false, &err));
        sem_wait(&client.answered);
    }
    assert_int_equal(client.outcome, VARVE_OK);
    pthread_mutex_unlock(&trouble.gate);
    writing_finish(lake, client.writer, 20);
    unit_remove_folder(folder);
}

/* Another process that commits a batch just before we do. */
static varve_status overtake(void *context, enum store_call call, const char *location,
                             varve_error *err)
{
    const varve_batch_options options = {sizeof options, "contested"};
    varve_writer **rival = context;

    if (call != STORE_CREATE || !*rival)
        return VARVE_OK;
    TRY(writing_append(*rival, 0, 0, &options, err));
    TRY(varve_writer_close(*rival, err));
    *rival = NULL;
    return VARVE_OK;
}

static void a_batch_that_another_process_commits_meanwhile_is_left_out(void **state)
{
    const varve_batch_options contested = {sizeof contested, "contested"};
    const varve_batch_options own = {sizeof own, "own"};
    varve_lake *lake = writing_open_lake("memory://lake");
    varve_lake *other = writing_open_lake("memory://lake");
    varve_writer *writer;
    varve_writer *rival;

    writing_create_table(lake);
    store_share_memory(other->store, lake->store);
    assert_ok(varve_writer_open(other, READINGS_TABLE, NULL, &rival, &err));
    varve_lake_close(other);
    store_intercept(lake->store, (struct store_interceptor){overtake, NULL, &rival});
    assert_ok(varve_writer_open(lake, READINGS_TABLE, NULL, &writer, &err));
    assert_ok(writing_append(writer, 0, 0, &contested, &err));
    assert_ok(writing_append(writer, 0, 1, &own, &err));
    writing_finish(lake, writer, 2);
    assert_null(rival);
}

/* Setters and getters. */

static varve_rows *write_and_scan(void)
{
    const varve_create_options create = {
        sizeof create, .settings = PROPERTIES({"time-column", "none"}, {"iceberg-version", "3"}),
        .schema_text = "b:boolean,i:int,f:float,d:decimal(9,2),t:timestamptz_ns,day:date,s:string,"
                       "raw:binary,u:uuid,v:variant"};
    const varve_writer_options options = {sizeof options, &create};
    varve_lake *lake = writing_open_lake("memory://lake");
    struct ArrowArrayStream stream;
    varve_writer *writer;
    varve_table *table;
    varve_rows *rows;

    assert_ok(varve_writer_open(lake, "a.b", &options, &writer, &err));
    varve_writer_set_bool(writer, "b", true);
    varve_writer_set_double(writer, "i", -7);
    varve_writer_set_float(writer, "f", 0.1F);
    varve_writer_set_text(writer, "d", "12.5");
    varve_writer_set_time_ns(writer, "t", 1001);
    varve_writer_set_text(writer, "day", "1970-01-02");
    varve_writer_set_bytes(writer, "s", "pumps", 4);
    varve_writer_set_bytes(writer, "raw", "a\0b", 3);
    varve_writer_set_text(writer, "u", "00000000-0000-0000-0000-0000000000ff");
    varve_writer_set_text(writer, "v", "{\"a\":[1]}");
    assert_ok(varve_writer_end_row(writer, &err));
    varve_writer_set_double(writer, "f", 0.1);
    assert_fails(varve_writer_end_row(writer, &err), VARVE_INVALID, "0.1 does not convert exactly");
    varve_writer_set_int(writer, "i", 1);
    varve_writer_set_int(writer, "i", 2);
    assert_fails(varve_writer_end_row(writer, &err), VARVE_INVALID, "given twice");
    varve_writer_set_int(writer, "i", 3);
    varve_writer_drop_row(writer);
    varve_writer_set_null(writer, "s");
    assert_ok(varve_writer_end_row(writer, &err));
    assert_ok(varve_writer_close(writer, &err));

    assert_ok(varve_table_open(lake, "a.b", &table, &err));
    assert_ok(varve_table_scan(table, NULL, &stream, &err));
    assert_ok(varve_rows_open(&stream, &rows, &err));
    varve_table_close(table);
    varve_lake_close(lake);
    return rows;
}

static void what_the_setters_store_the_getters_give(void **state)
{
    varve_rows *rows = write_and_scan();
    size_t length;

    assert_int_equal(varve_rows_column_count(rows), 10);
    assert_int_equal(varve_rows_find(rows, "day"), 5);
    assert_string_equal(varve_rows_name(rows, 5), "day");
    assert_string_equal(varve_rows_type(rows, 3), "decimal(9, 2)");
    assert_true(varve_rows_next(rows));
    assert_true(varve_rows_bool(rows, 0));
    assert_int_equal(varve_rows_int(rows, 1), -7);
    assert_true(varve_rows_double(rows, 2) == 0.1F && varve_rows_double(rows, 3) == 12.5);
    assert_int_equal(varve_rows_time_ns(rows, 4), 1001);
    assert_int_equal(varve_rows_time(rows, 5), US_PER_DAY);

    const char *text = varve_rows_text(rows, 6);
    assert_string_equal(varve_rows_text(rows, 8), "00000000-0000-0000-0000-0000000000ff");
    assert_string_equal(varve_rows_text(rows, 9), "{\"a\":[1]}");
    assert_string_equal(text, "pump");
    assert_memory_equal(varve_rows_bytes(rows, 7, &length), "a\0b", 3);
    assert_int_equal(length, 3);

    assert_true(varve_rows_next(rows));
    assert_true(varve_rows_is_null(rows, 1) && isnan(varve_rows_double(rows, 2)));
    assert_null(varve_rows_text(rows, 6));
    assert_false(varve_rows_next(rows));
    assert_ok(varve_rows_close(rows, &err));
}

static void a_getter_that_would_round_ends_the_rows(void **state)
{
    varve_rows *rows = write_and_scan();

    assert_true(varve_rows_next(rows));
    assert_int_equal(varve_rows_time(rows, 4), 0);
    assert_false(varve_rows_next(rows));
    assert_fails(varve_rows_close(rows, &err), VARVE_INVALID, "column \"t\", row 1");

    rows = write_and_scan();
    assert_true(varve_rows_next(rows));
    assert_int_equal(varve_rows_int(rows, varve_rows_find(rows, "absent")), 0);
    assert_fails(varve_rows_close(rows, &err), VARVE_INVALID, "no column -1");
}

static void close_nothing(struct batch_source *source)
{
}

static void a_nested_value_reads_as_json(void **state)
{
    struct one_batch source = {{.next = one_batch_next, .close = close_nothing}};
    struct ArrowArrayStream stream;
    struct arena arena = {0};
    struct type schema;
    varve_rows *rows;

    assert_ok(type_parse(&arena,
                         slice_of_text("struct<c:struct<a:map<int,string>,b:list<double>>>"),
                         &schema, &err));
    assert_ok(vector_init(&source.batch, &schema, VECTOR_FLAT, &err));

    struct vector *column = source.batch.children;
    struct vector *map = &column->children[0];
    struct vector *list = &column->children[1];
    assert_ok(vector_append_value(&map->children[0], &(struct value){.integer = 7}, 1, &err));
    assert_ok(vector_append_value(&map->children[1], &(struct value){.bytes = slice_of_text("\"")},
                                  1, &err));
    assert_ok(vector_append_value(list->children, &(struct value){.real = 1.5}, 1, &err));
    assert_ok(vector_append_nulls(list->children, 1, &err));
    assert_ok(buf_append(&map->offsets, (uint32_t[]){0, 1}, 8, &err));
    assert_ok(buf_append(&list->offsets, (uint32_t[]){0, 2}, 8, &err));
    source.batch.length = column->length = map->length = list->length = 1;
    source.base.schema = &schema;
    assert_ok(arrow_stream_export(&source.base, NULL, &stream, &err));
    assert_ok(varve_rows_open(&stream, &rows, &err));
    assert_true(varve_rows_next(rows));
    assert_string_equal(varve_rows_text(rows, 0), "{\"a\":{\"7\":\"\\\"\"},\"b\":[1.5,null]}");
    assert_ok(varve_rows_close(rows, &err));
    vector_reset(&source.batch);
    arena_reset(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_commits),
        cmocka_unit_test(threads_share_a_journal),
        cmocka_unit_test(a_full_buffer_refuses_at_once_and_what_waited_shares_a_commit),
        cmocka_unit_test(in_an_outage_those_who_wait_are_told_and_other_rows_are_kept),
        cmocka_unit_test(a_journal_answers_while_the_store_hangs),
        cmocka_unit_test(a_batch_that_another_process_commits_meanwhile_is_left_out),
        cmocka_unit_test(what_the_setters_store_the_getters_give),
        cmocka_unit_test(a_getter_that_would_round_ends_the_rows),
        cmocka_unit_test(a_nested_value_reads_as_json),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

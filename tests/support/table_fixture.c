#include "support/table_fixture.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/limits.h"
#include "store/intercept.h"
#include "support/properties.h"
#include "support/unit.h"

#define FILE_PREFIX FIXTURE_FOLDER "/data/"
#define LOCATION_SIZE 64

static int64_t read_clock(void *context)
{
    return ((struct process *)context)->now_us;
}

static void pass_time(void *context, int64_t duration_us)
{
    ((struct process *)context)->now_us += duration_us;
}

static void process_start(struct process *process, struct store *shared)
{
    process->now_us = INT64_C(1700000000000000);
    process->runtime = runtime_default();
    process->runtime.host.now_us = read_clock;
    process->runtime.host.sleep_us = pass_time;
    process->runtime.host.context = process;
    assert_ok(cache_new(64 * MIB, &process->runtime.cache, &err));
    assert_ok(store_new(&process->runtime, NULL, 0, &process->store, &err));
    if (shared)
        store_share_memory(process->store, shared);
    assert_ok(warehouse_new(&process->runtime, process->store, "memory://lake", &process->warehouse,
                            &err));
}

static void process_stop(struct process *process)
{
    table_release(process->table);
    warehouse_free(process->warehouse);
    store_free(process->store);
    cache_free(process->runtime.cache);
}

void process_create_table(struct process *process)
{
    struct arena arena = {0};
    struct type schema;
    const struct table_definition definition = {
        &schema, PROPERTIES({"time-column", "ts"}, {"series-key", "device"})};

    assert_ok(type_parse(&arena,
                         slice_of_text("struct<value: double, ts: timestamptz, device: string>"),
                         &schema, &err));
    table_release(process->table);
    assert_ok(warehouse_create_table(process->warehouse, FIXTURE_TABLE, &definition,
                                     &process->table, &err));
    arena_reset(&arena);
}

int table_fixture_set_up(void **state)
{
    struct table_fixture *fixture = mem_zalloc(1, sizeof *fixture);

    assert_non_null(fixture);
    process_start(&fixture->ours, NULL);
    process_start(&fixture->theirs, fixture->ours.store);
    process_create_table(&fixture->ours);
    assert_ok(warehouse_open_table(fixture->theirs.warehouse, FIXTURE_TABLE, &fixture->theirs.table,
                                   &err));
    *state = fixture;
    return 0;
}

int table_fixture_tear_down(void **state)
{
    struct table_fixture *fixture = *state;

    process_stop(&fixture->theirs);
    process_stop(&fixture->ours);
    mem_free(fixture);
    return 0;
}

struct transaction *process_begin(struct process *process, enum operation operation)
{
    struct transaction *transaction;

    assert_ok(transaction_begin(process->table, operation, &transaction, &err));
    return transaction;
}

static const char *file_location(int file, char location[LOCATION_SIZE])
{
    snprintf(location, LOCATION_SIZE, FILE_PREFIX "%d.parquet", file);
    return location;
}

void fixture_add_file(struct transaction *transaction, int file, int64_t sequence_number)
{
    const struct value day = {.integer = 19000 + file / 100};
    struct data_file entry = DATA_FILE_INIT;
    char location[LOCATION_SIZE];

    entry.location = file_location(file, location);
    entry.record_count = FIXTURE_FILE_ROWS;
    entry.size = FIXTURE_FILE_BYTES;
    entry.spec_id = transaction_state(transaction)->metadata->spec->id;
    entry.partition = &day;
    entry.partition_count = 1;
    assert_ok(transaction_add_file(transaction, &entry, sequence_number, &err));
}

void fixture_remove_file(struct transaction *transaction, int file)
{
    char location[LOCATION_SIZE];

    assert_ok(transaction_remove_file(transaction, file_location(file, location), &err));
}

int fixture_file_number(const struct manifest_entry *entry)
{
    return (int)strtol(entry->file.location + strlen(FILE_PREFIX), NULL, 10);
}

struct commit_result fixture_commit(struct transaction *transaction)
{
    struct commit_result result;

    assert_ok(transaction_commit(transaction, &result, &err));
    transaction_free(transaction);
    return result;
}

struct commit_result process_append(struct process *process, int file, const char *batch_id)
{
    struct transaction *transaction = process_begin(process, OPERATION_APPEND);
    bool known;

    if (batch_id)
        assert_ok(transaction_set_batch_id(transaction, batch_id, &known, &err));
    fixture_add_file(transaction, file, SEQUENCE_PENDING);
    return fixture_commit(transaction);
}

struct table_state *process_state(struct process *process)
{
    struct table_state *state;

    assert_ok(table_current(process->table, TABLE_AGE_FRESH, &state, &err));
    return state;
}

size_t process_count_objects(struct process *process)
{
    struct store_listing listing = {0};

    assert_ok(store_list(process->store, FIXTURE_FOLDER "/metadata", "", true, &listing, &err));

    const size_t count = listing.count;

    store_listing_reset(&listing);
    return count;
}

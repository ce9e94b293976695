/* Two processes in one, each with a clock of its own, that share one table in memory. Its data
 * files are only entries in manifests. */
#ifndef SUPPORT_TABLE_FIXTURE_H
#define SUPPORT_TABLE_FIXTURE_H

#include "table/commit/transaction.h"
#include "table/warehouse.h"

#define FIXTURE_TABLE "plant.sensor"
#define FIXTURE_FOLDER "memory://lake/plant/sensor"
#define FIXTURE_FILE_ROWS 10
#define FIXTURE_FILE_BYTES 100

struct process {
    struct runtime runtime;
    struct store *store;
    struct warehouse *warehouse;
    struct table *table;
    _Atomic int64_t now_us;
};

struct table_fixture {
    struct process ours;
    struct process theirs;
};

/* For cmocka. */
int table_fixture_set_up(void **state);
int table_fixture_tear_down(void **state);

/* Creates FIXTURE_TABLE, and makes it the process's table. */
void process_create_table(struct process *process);

struct transaction *process_begin(struct process *process, enum operation operation);

/* Files are known by number. */
void fixture_add_file(struct transaction *transaction, int file, int64_t sequence_number);
void fixture_remove_file(struct transaction *transaction, int file);
int fixture_file_number(const struct manifest_entry *entry);

/* Expects success, and frees the transaction. */
struct commit_result fixture_commit(struct transaction *transaction);

/* `batch_id` may be NULL. */
struct commit_result process_append(struct process *process, int file, const char *batch_id);

/* The newest state, for table_state_release. */
struct table_state *process_state(struct process *process);

/* The objects in the table's metadata folder. */
size_t process_count_objects(struct process *process);

#endif

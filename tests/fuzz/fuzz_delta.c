/* Reads the input as the only file of a Delta log: a checkpoint if it starts like Parquet, and
 * otherwise a commit. Then reads its schema, partition values and inline deletion vectors. */
#include "delta/schema.h"
#include "fuzz/fuzz.h"

#define TABLE "memory://delta"
#define VERSION TABLE "/_delta_log/00000000000000000000"
#define ROWS 4096

static void read_files(const struct delta_log *log, struct arena *arena,
                       const struct delta_schema *schema)
{
    struct value *partition = arena_alloc(arena, schema->partition_count + 1, sizeof *partition);
    const char *path;
    json_t *add;

    FUZZ_CHECK(partition);
    json_object_foreach(log->files, path, add)
    {
        const json_t *vector = json_object_get(add, "deletionVector");
        const char *storage = member_text(vector, "storageType");
        uint8_t deleted[ROWS / 8] = {0};

        status_ignore(delta_partition_parse(arena, schema, add, partition, NULL));
        /* An absolute path could lead out of the memory store. */
        if (!storage || strcmp(storage, "p") != 0)
            status_ignore(
                delta_deletion_vector_read(log->store, TABLE, vector, deleted, ROWS, NULL));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice input = slice_of(data, size);
    const bool is_parquet = slice_starts_with(input, slice_of_text("PAR1"));
    const char *location = is_parquet ? VERSION ".checkpoint.parquet" : VERSION ".json";
    const struct runtime runtime = runtime_default();
    struct arena arena = {0};
    struct delta_schema schema;
    struct delta_log log;
    struct store *store;
    varve_error err;

    FUZZ_CHECK(store_new(&runtime, NULL, 0, &store, NULL) == VARVE_OK);
    FUZZ_CHECK(store_put(store, location, input, NULL) == VARVE_OK);
    FUZZ_CHECK(delta_log_list(&log, store, &runtime, TABLE, NULL) == VARVE_OK);
    if (delta_log_replay(&log, &err) != VARVE_OK)
        FUZZ_CHECK(strstr(err.message, location));
    else if (delta_log_check_readable(&log, NULL) == VARVE_OK &&
             delta_schema_parse(&arena, &log, &schema, NULL) == VARVE_OK &&
             delta_schema_number(&schema, NULL, NULL) == VARVE_OK)
        read_files(&log, &arena, &schema);
    arena_reset(&arena);
    delta_log_reset(&log);
    store_free(store);
    return 0;
}

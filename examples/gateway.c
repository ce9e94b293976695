/* A sensor gateway: each round takes a reading from every device, commits the readings, and shows
 * the latest value of each series. It needs libvarve alone.
 *
 *     cc gateway.c $(pkg-config --cflags --libs varve) -o gateway
 *     ./gateway warehouse 5
 */
#include <stdio.h>
#include <stdlib.h>
#include <varve.h>

enum {
    DEVICES = 3,
    COLUMNS = 3
};

/* One round of readings, and the Arrow structs that describe it. The append is over before the
 * next round begins, so these own nothing and releasing them frees nothing. */
struct round {
    int32_t device[DEVICES];
    int64_t time_us[DEVICES];
    double value[DEVICES];

    struct ArrowSchema fields[COLUMNS];
    struct ArrowSchema *field_pointers[COLUMNS];
    struct ArrowArray columns[COLUMNS];
    struct ArrowArray *column_pointers[COLUMNS];
    const void *buffers[COLUMNS][2];
    bool sent;
};

static void release_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static void release_array(struct ArrowArray *array)
{
    array->release = NULL;
}

static void release_stream(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    (void)stream;
    return NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    static const char *const names[COLUMNS] = {"device", "ts", "value"};
    static const char *const formats[COLUMNS] = {"i", "tsu:UTC", "g"};
    struct round *round = stream->private_data;

    for (int i = 0; i < COLUMNS; i++) {
        round->fields[i] =
            (struct ArrowSchema){.format = formats[i], .name = names[i], .release = release_schema};
        round->field_pointers[i] = &round->fields[i];
    }
    *out = (struct ArrowSchema){
        .format = "+s",
        .n_children = COLUMNS,
        .children = round->field_pointers,
        .release = release_schema,
    };
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    static const void *no_nulls[1];
    struct round *round = stream->private_data;
    const void *values[COLUMNS] = {round->device, round->time_us, round->value};

    for (int i = 0; i < COLUMNS; i++) {
        round->buffers[i][1] = values[i];
        round->columns[i] = (struct ArrowArray){
            .length = DEVICES,
            .n_buffers = 2,
            .buffers = round->buffers[i],
            .release = release_array,
        };
        round->column_pointers[i] = &round->columns[i];
    }
    *out = (struct ArrowArray){
        .length = DEVICES,
        .n_buffers = 1,
        .buffers = no_nulls,
        .n_children = COLUMNS,
        .children = round->column_pointers,
        .release = round->sent ? NULL : release_array, /* NULL ends the stream. */
    };
    round->sent = true;
    return 0;
}

static varve_status append_round(varve_table *table, int64_t now_us, long number, varve_error *err)
{
    struct round round = {0};
    struct ArrowArrayStream stream = {get_schema, get_next, get_last_error, release_stream, &round};

    for (int i = 0; i < DEVICES; i++) {
        round.device[i] = i + 1;
        round.time_us[i] = now_us;
        round.value[i] = 20.0 + i + 0.25 * (double)number; /* Read your sensor here. */
    }
    return varve_table_append(table, &stream, NULL, NULL, err);
}

static varve_status print_latest(varve_table *table, varve_error *err)
{
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    varve_status status = varve_table_latest(table, &stream, err);

    if (status != VARVE_OK)
        return status;
    for (;;) {
        if (stream.get_next(&stream, &batch) != 0) {
            const char *message = stream.get_last_error(&stream);
            snprintf(err->message, sizeof err->message, "%s", message ? message : "cannot read");
            status = VARVE_IO;
            break;
        }
        if (!batch.release)
            break;

        /* Columns come in the table's order. This program writes no nulls, so it reads none. */
        const int32_t *device = batch.children[0]->buffers[1];
        const double *value = batch.children[2]->buffers[1];
        for (int64_t row = batch.offset; row < batch.offset + batch.length; row++)
            printf("device %d: %.2f\n", device[batch.children[0]->offset + row],
                   value[batch.children[2]->offset + row]);
        batch.release(&batch);
    }
    stream.release(&stream);
    return status;
}

int main(int argc, char **argv)
{
    static const varve_property contract[] = {
        {"time-column", "ts"},
        {"series-key", "device"},
        {"retention", "90d"},
    };
    const varve_create_options options = {
        .struct_size = sizeof options,
        .schema_text = "device:int,ts:timestamptz,value:double",
        .settings = contract,
        .setting_count = sizeof contract / sizeof contract[0],
        .if_not_exists = true,
    };
    varve_lake *lake = NULL;
    varve_table *table = NULL;
    varve_error err;

    if (argc != 3) {
        fprintf(stderr, "usage: gateway WAREHOUSE ROUNDS\n");
        return 2;
    }
    const long rounds = strtol(argv[2], NULL, 10);

    varve_status status = varve_lake_open(argv[1], NULL, &lake, &err);
    if (status == VARVE_OK)
        status = varve_table_create(lake, "plant.gateway", &options, &table, &err);
    for (long number = 0; number < rounds && status == VARVE_OK; number++) {
        status = append_round(table, varve_lake_now_us(lake), number, &err);
        if (status == VARVE_OK)
            status = print_latest(table, &err);
    }
    if (status != VARVE_OK)
        fprintf(stderr, "gateway: %s\n", err.message);
    varve_table_close(table);
    varve_lake_close(lake);
    return status == VARVE_OK ? 0 : 1;
}

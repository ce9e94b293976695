/* A small table of readings, written and read through the public API, for the tests that provoke
 * failures. Calls that return a status assert nothing, and survive a failed allocation. */
#ifndef SUPPORT_READINGS_H
#define SUPPORT_READINGS_H

#include <inttypes.h>

#include "varve.h"

#define READINGS_TABLE "plant.readings"
#define READINGS_FOLDER "/plant/readings" /* Under the warehouse. */
#define READINGS_NULL 0                   /* As a value. */

struct reading {
    int64_t device;
    int64_t time_us;
    int64_t batch; /* Tells which append wrote the row. */
    int64_t value;
};

#define READING_FORMAT \
    "(device %" PRId64 ", time %" PRId64 ", batch %" PRId64 ", value %" PRId64 ")"
#define READING_ARGS(row) (row)->device, (row)->time_us, (row)->batch, (row)->value

/* All zero is empty. */
struct readings {
    struct reading *rows;
    size_t count;
    size_t capacity;
};

void readings_reset(struct readings *readings);
varve_status readings_add(struct readings *readings, struct reading row, varve_error *err);

/* From the first four columns of a batch. */
struct vector;
varve_status readings_add_batch(const struct vector *batch, struct readings *out, varve_error *err);

/* By device, time, batch and value. */
int readings_compare(const void *left, const void *right);
void readings_sort(struct readings *readings);

/* For sorted readings. If they differ, `why` names the first difference. */
bool readings_equal(const struct readings *actual, const struct readings *expected,
                    varve_error *why);

/* The series key is the device, and chunks are days. */
varve_status readings_create(varve_lake *lake, const varve_property *settings, size_t count,
                             varve_table **out, varve_error *err);

/* The readings must outlive the stream. */
varve_status readings_stream(const struct readings *readings, struct ArrowArrayStream *out,
                             varve_error *err);

/* Appends readings that are all of one batch, whose number is the batch id. */
varve_status readings_append(varve_table *table, const struct readings *readings,
                             varve_choice maintain, varve_append_result *result, varve_error *err);

/* Gives the row of this device and time its value; or deletes it, if that is READINGS_NULL. */
varve_status readings_correct(varve_table *table, const struct reading *row,
                              varve_change_result *result, varve_error *err);

/* One way to read a view, and the same answer worked out from all of its rows, sorted. Both add to
 * an empty `out`, which the caller resets whatever happens, and leave it sorted. */
struct readings_query {
    const char *name;
    varve_status (*read)(varve_view *view, struct readings *out, varve_error *err);
    varve_status (*derive)(const struct readings *all, struct readings *out, varve_error *err);
};

extern const struct readings_query READINGS_SCAN;
extern const struct readings_query READINGS_DEVICE_ONE;

/* Ties for the newest time, which only a table without dedup has, may go either way. */
extern const struct readings_query READINGS_LATEST;

/* A row for each device: its newest time, its count of rows as the batch, and its sum. */
extern const struct readings_query READINGS_TOTALS;

/* A `read` of all rows, with each one's id as its batch. */
varve_status readings_row_ids(varve_view *view, struct readings *out, varve_error *err);

/* Runs a query on the table as it is now. */
varve_status readings_read(varve_table *table, const struct readings_query *query,
                           struct readings *out, varve_error *err);

#endif

/* Numbered readings through a writer, into a table that keeps every copy. */
#ifndef SUPPORT_WRITING_H
#define SUPPORT_WRITING_H

#include <stdio.h>

#include "support/properties.h"
#include "support/readings.h"
#include "support/unit.h"

static inline varve_lake *writing_open_lake(const char *location)
{
    const varve_lake_options options = {sizeof options, PROPERTIES({"threads", "1"})};
    varve_lake *lake;

    assert_ok(varve_lake_open(location, &options, &lake, &err));
    return lake;
}

static inline void writing_create_table(varve_lake *lake)
{
    varve_table *table;

    assert_ok(readings_create(lake, PROPERTIES({"dedup", "none"}), &table, &err));
    varve_table_close(table);
}

/* The reading's time is its number, from 0 for each device. */
static inline varve_status writing_write(varve_writer *writer, int64_t device, int64_t number,
                                         varve_error *err)
{
    char name[24];

    snprintf(name, sizeof name, "%" PRId64, device);
    varve_writer_set_text(writer, "device", name);
    varve_writer_set_time(writer, "ts", number);
    varve_writer_set_int(writer, "batch", 1);
    varve_writer_set_int(writer, "value", number + 1);
    return varve_writer_end_row(writer, err);
}

static inline varve_status writing_append(varve_writer *writer, int64_t device, int64_t number,
                                          const varve_batch_options *options, varve_error *err)
{
    struct reading row = {device, number, 1, number + 1};
    const struct readings readings = {&row, 1};
    struct ArrowArrayStream stream;

    TRY(readings_stream(&readings, &stream, err));
    return varve_writer_append(writer, &stream, options, err);
}

/* Counts each device's rows, which must be its first ones, once each. */
static inline void writing_count(varve_lake *lake, int64_t *counts, size_t devices)
{
    struct readings rows = {0};
    varve_table *table;

    assert_ok(varve_table_open(lake, READINGS_TABLE, &table, &err));
    assert_ok(varve_table_refresh(table, &err));
    assert_ok(readings_read(table, &READINGS_SCAN, &rows, &err));
    for (size_t i = 0; i < devices; i++)
        counts[i] = 0;
    for (const struct reading *row = rows.rows; row < rows.rows + rows.count; row++) {
        assert_in_range(row->device, 0, devices - 1);
        assert_int_equal(row->time_us, counts[row->device]++);
        assert_int_equal(row->value, row->time_us + 1);
    }
    readings_reset(&rows);
    varve_table_close(table);
}

/* Closes both, and expects so many rows of device 0. */
static inline void writing_finish(varve_lake *lake, varve_writer *writer, int64_t rows)
{
    int64_t count;

    assert_ok(varve_writer_close(writer, &err));
    writing_count(lake, &count, 1);
    assert_int_equal(count, rows);
    varve_lake_close(lake);
}

#endif

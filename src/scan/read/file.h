/* One data file of a scan: opening it, and reading a column of the table from it. */
#ifndef SCAN_READ_FILE_H
#define SCAN_READ_FILE_H

#include "parquet/read/reader.h"
#include "scan/plan/plan.h"

/* Opens a data or delete file under the view's name mapping, and checks it against its manifest. */
varve_status file_open_parquet(const struct view *view, const struct data_file *data,
                               struct parquet_read_options options, struct parquet_file **out,
                               varve_error *err);

/* The end of the file as the head has it; else empty. */
struct slice file_known_tail(const struct scan *scan, const struct scan_file *file);

/* Reads the footer, and from it whether the file is sorted. Does nothing if it is open. */
varve_status file_open(const struct scan *scan, struct scan_file *file, varve_error *err);
void file_close(struct scan_file *file);

size_t file_row_group_of(const struct scan_file *file, uint64_t row);

/* Whether the file's Parquet data, or the absence of it, is where the column's values come from. */
bool file_stores(const struct scan *scan, const struct scan_file *file, const struct field *field);

/* A cursor for one thread. All zero is closed. */
struct file_column {
    const struct field *field;
    struct parquet_column *parquet; /* NULL: every row has `constant`, or is SCAN_POSITION. */
    struct value constant;
    struct field *parts; /* For a variant: what `parquet` reads. */
};

varve_status file_column_open(const struct scan *scan, const struct scan_file *file,
                              const struct field *field, struct file_column *out, varve_error *err);
void file_column_close(struct file_column *column);

/* Appends the rows of each range to `out`. */
varve_status file_column_read(struct file_column *column, const struct row_range *ranges,
                              size_t count, struct vector *out, varve_error *err);

/* As parquet_column_weigh. */
varve_status file_column_weigh(struct file_column *column, uint64_t row, struct row_weight *weight,
                               varve_error *err);

/* Gives a file that has gone missing a message that says what probably happened. */
varve_status file_explain_failure(varve_status status, varve_error *err);

#endif

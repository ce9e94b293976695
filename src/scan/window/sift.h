/* Reads that leave out rows which cannot matter to a query that the caller finishes. Each gives at
 * least the rows that it names, in the order of the scan. */
#ifndef SCAN_WINDOW_SIFT_H
#define SCAN_WINDOW_SIFT_H

#include "scan/scan.h"

/* The rows with the `count` greatest values, ties and nulls included. */
struct leaders {
    const char *by; /* A column or an expression. */
    uint64_t count;
    bool least;
    bool of_each_series;
};

varve_status sift_open_leaders(const struct scan_request *request, struct leaders leaders,
                               struct parted_read **out, varve_error *err);

/* The rows within some spans; see varve_spans_open. `spans` is moved: closed whatever happens. */
varve_status sift_open_spans(const struct scan_request *request, struct batch_source *spans,
                             struct parted_read **out, varve_error *err);

/* For the files of the two kinds. */

struct sifter;

struct sifter_state {
    struct buf series; /* The key of the last batch's last series. */
    struct buf held;   /* Lasts from batch to batch, like the key. */
    struct buf scratch;
    struct vector computed;
    struct ranges picks;
};

/* Adds the batch's rows to keep to the state's `picks`. */
typedef varve_status sifter_picker(const struct sifter *sifter, struct sifter_state *state,
                                   struct scan_batch *batch, varve_error *err);

struct sifter {
    struct parted_read read;
    struct arena arena;
    struct scan_request request;
    struct type inputs; /* The request's columns, and then those that the picker adds. */
    struct parted_read *input;
    sifter_picker *pick;
    const void *context;
    struct intern keys; /* For the picker. */
};

/* Free `*out` as a read, also if sifter_start fails. */
varve_status sifter_new(const struct scan_request *request, const char *route, struct sifter **out,
                        varve_error *err);

/* Opens the scan, once the picker has set its members and changed the request. */
varve_status sifter_start(struct sifter *sifter, struct parted_read **out, varve_error *err);

#endif

/* Preparing a group of files for reading, and finding each part's share of it. */
#ifndef SCAN_PLAN_GROUP_H
#define SCAN_PLAN_GROUP_H

#include "scan/plan/plan.h"

/* A piece of a prepared group. */
struct part {
    struct group *group;
    size_t index;
    bool empty;
    bool is_lent;           /* Not from part_open: the group stays prepared until the scan ends. */
    size_t most_rows;       /* In a window; 0 for the usual. */
    const struct cut *from; /* NULL: from the start. */
    const struct cut *to;   /* Not included. NULL: to the end. */
};

/* Prepares the part's group if no other thread has: opens its files, prunes their rows and cuts
 * what is left into parts of similar size. */
varve_status part_open(struct scan *scan, size_t number, struct part *out, varve_error *err);

/* Prepares a group whose parts will be lent. */
varve_status group_prepare(const struct scan *scan, struct group *group, varve_error *err);

/* Starts a reader of the scan on a lent part, whose cuts must outlast the reading. */
varve_status scan_reader_start_lent(struct part_reader *base, const struct part *part,
                                    varve_error *err);

/* Accepts a part that is all zero. Nothing may still be reading its files. */
void part_close(struct part *part);

/* Sets `out` to the part's rows of a sorted file. */
varve_status part_rows(const struct scan *scan, const struct part *part,
                       const struct scan_file *file, struct ranges *out, varve_error *err);

/* Frees what preparing the group made. */
void group_release(struct group *group);

#endif

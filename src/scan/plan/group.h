/* Preparing a group of files for reading, and finding each part's share of it. */
#ifndef SCAN_PLAN_GROUP_H
#define SCAN_PLAN_GROUP_H

#include "scan/plan/plan.h"

/* A piece of a prepared group. */
struct part {
    struct group *group;
    size_t index;
    bool empty;
    const struct cut *from; /* NULL: from the start. */
    const struct cut *to;   /* Not included. NULL: to the end. */
};

/* Prepares the part's group if no other thread has: opens its files, prunes their rows and cuts
 * what is left into parts of similar size. */
varve_status part_open(struct scan *scan, size_t number, struct part *out, varve_error *err);

/* Accepts a part that is all zero. Nothing may still be reading its files. */
void part_close(struct part *part);

/* Sets `out` to the part's rows of a sorted file. */
varve_status part_rows(const struct scan *scan, const struct part *part,
                       const struct scan_file *file, struct ranges *out, varve_error *err);

/* Frees what preparing the group made. */
void group_release(struct group *group);

#endif

/* Reading all rows in one order of series and time, across the chunks of time that hold them.
 *
 * The files form one group, which is cut where series start, so each part has whole series and
 * threads need hand no state to one another. A series may be far larger than memory. */
#ifndef SCAN_READ_BY_SERIES_H
#define SCAN_READ_BY_SERIES_H

#include "scan/scan.h"

/* As scan_open, for a time-series table. It opens the files. Batches have their series. */
varve_status scan_by_series_open(const struct scan_request *request, struct parted_read **out,
                                 varve_error *err);

/* The rest take such a read, or one of its readers. */

struct series_extent {
    struct time_range times; /* No row lies outside. */
    uint64_t longest;        /* An estimate of the rows of the longest series. */
    size_t row_bytes;        /* Another. */
};

struct series_extent by_series_extent(const struct parted_read *read);

/* Instead of starting a part: makes the reader give every row from this place to the end of the
 * read, and perhaps some before. Any number of readers may do so, any number of times. */
varve_status by_series_seek(struct part_reader *reader, struct slice key, int64_t time,
                            varve_error *err);

/* False if a seek costs as much as reading a whole part, because some file is not sorted. */
bool by_series_seeks_rows(const struct parted_read *read);

#endif

/* Parts the rows of a parcel that a table can hold from those that it no longer can. */
#ifndef INGEST_SIFT_H
#define INGEST_SIFT_H

#include "ingest/parcel.h"

/* Both new parcels have the shape and the batch id of `parcel`. Free them whatever happens. */
varve_status parcel_sift(const struct parcel *parcel, const struct table_state *state,
                         struct parcel **fitting, struct parcel **misfits, varve_error *err);

#endif

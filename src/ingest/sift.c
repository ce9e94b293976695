#include "ingest/sift.h"

#include "column/cast.h"

struct sifting {
    const struct shape *shape;
    const struct table_state *state;
    struct vector batch;
    struct vector fitting;
    struct vector misfits;
};

/* VARVE_INVALID if one of the rows does not convert. */
static varve_status try_rows(const struct sifting *self, size_t start, size_t count,
                             varve_error *err)
{
    const struct table_state *state = self->state;
    const int ingest = state->columns.ingest;
    struct vector conformed = {0};
    struct vector followed = {0};
    struct vector rows = {0};
    struct arena arena = {0};
    varve_status rc;

    TRY_DONE(vector_init(&rows, &self->shape->schema, VECTOR_FLAT, err));
    TRY_DONE(vector_append_range(&rows, &self->batch, start, count, err));
    TRY_DONE(shape_follow(&arena, self->shape, state, &rows, &followed, err));
    rc = batch_conform(&followed, state->schema,
                       ingest == COLUMN_NONE ? NULL : state->schema->fields[ingest].name, 0,
                       &conformed, err);
done:
    vector_reset(&conformed);
    vector_reset(&followed);
    vector_reset(&rows);
    arena_reset(&arena);
    return rc;
}

static varve_status sift_rows(struct sifting *self, size_t start, size_t count, varve_error *err)
{
    const varve_status rc = try_rows(self, start, count, err);

    if (rc != VARVE_OK && rc != VARVE_INVALID)
        return rc;
    if (rc == VARVE_OK || count <= 1)
        return vector_append_range(rc == VARVE_OK ? &self->fitting : &self->misfits, &self->batch,
                                   start, count, err);
    TRY(sift_rows(self, start, count / 2, err));
    return sift_rows(self, start + count / 2, count - count / 2, err);
}

static varve_status sift_batch(const struct parcel *parcel, struct cursor *batches,
                               const struct table_state *state, struct parcel *fitting,
                               struct parcel *misfits, varve_error *err)
{
    struct sifting self = {parcel->shape, state};
    varve_status rc;

    TRY_DONE(parcel_read_batch(parcel, batches, &self.batch, err));
    TRY_DONE(vector_init(&self.fitting, &self.shape->schema, VECTOR_FLAT, err));
    TRY_DONE(vector_init(&self.misfits, &self.shape->schema, VECTOR_FLAT, err));
    TRY_DONE(sift_rows(&self, 0, self.batch.length, err));
    if (self.fitting.length)
        TRY_DONE(parcel_put_batch(fitting, &self.fitting, err));
    if (self.misfits.length)
        rc = parcel_put_batch(misfits, &self.misfits, err);
done:
    vector_reset(&self.misfits);
    vector_reset(&self.fitting);
    vector_reset(&self.batch);
    return rc;
}

varve_status parcel_sift(const struct parcel *parcel, const struct table_state *state,
                         struct parcel **fitting, struct parcel **misfits, varve_error *err)
{
    *misfits = NULL;
    TRY(parcel_new(parcel->shape, parcel_batch_id(parcel), fitting, err));
    TRY(parcel_new(parcel->shape, parcel_batch_id(parcel), misfits, err));
    for (struct cursor batches = parcel_batches(parcel); !cursor_done(&batches);)
        TRY(sift_batch(parcel, &batches, state, *fitting, *misfits, err));
    return VARVE_OK;
}

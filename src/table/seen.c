#include "table/seen.h"

#include "base/mem.h"
#include "table/chain.h"
#include "table/table.h"

struct read_mark read_mark_of(const struct metadata *metadata, const struct snapshot *snapshot,
                              enum read_extent extent)
{
    if (!snapshot)
        return (struct read_mark){extent, SNAPSHOT_NONE, -1, SNAPSHOT_NONE};
    return (struct read_mark){extent, snapshot->id, snapshot->sequence_number,
                              chain_of(metadata, snapshot).first_snapshot_id};
}

static struct reader *find_reader(struct readers *readers, pthread_t thread)
{
    for (size_t i = 0; i < readers->count; i++) {
        if (pthread_equal(readers->threads[i].thread, thread))
            return &readers->threads[i];
    }
    return &readers->anyone;
}

static void take_read(struct reader *reader, struct read_mark read)
{
    if (read.extent >= reader->for_all.extent)
        reader->for_all = read;
    read.extent = MIN(read.extent, READ_SOME_ROWS);
    if (read.extent >= reader->for_part.extent)
        reader->for_part = read;
}

varve_status seen_note_read(struct table *table, pthread_t thread, struct read_mark read,
                            varve_error *err)
{
    struct readers *readers = &table->readers;
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&table->lock);
    if (find_reader(readers, thread) == &readers->anyone) {
        TRY_DONE(MEM_GROW(readers->threads, readers->capacity, readers->count + 1, err));
        readers->threads[readers->count++] = (struct reader){.thread = thread};
    }
    take_read(find_reader(readers, thread), read);
    take_read(&readers->anyone, read);
done:
    pthread_mutex_unlock(&table->lock);
    return rc;
}

static void follow(struct reader *reader, int64_t from, struct read_mark to)
{
    struct read_mark *const marks[] = {&reader->for_all, &reader->for_part};

    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        to.extent = marks[i]->extent;
        if (marks[i]->snapshot_id == from)
            *marks[i] = to;
    }
}

void seen_note_commit(struct table *table, const struct metadata *from, const struct metadata *to)
{
    struct readers *readers = &table->readers;
    const int64_t before = from->snapshot ? from->snapshot->id : SNAPSHOT_NONE;
    const struct read_mark after = read_mark_of(to, to->snapshot, READ_NOTHING);
    const bool is_upkeep =
        to->snapshot && to->snapshot->parent_id == before && snapshot_is_upkeep(to->snapshot);

    pthread_mutex_lock(&table->lock);
    follow(&readers->anyone, before, after);
    for (size_t i = 0; i < readers->count; i++) {
        if (is_upkeep || pthread_equal(readers->threads[i].thread, pthread_self()))
            follow(&readers->threads[i], before, after);
    }
    pthread_mutex_unlock(&table->lock);
}

void seen_note_written(struct table *table, int64_t snapshot_id)
{
    struct readers *readers = &table->readers;

    pthread_mutex_lock(&table->lock);

    const size_t at = readers->write_count++ % SEEN_OWN_WRITES;

    readers->writes[at].thread = pthread_self();
    readers->writes[at].snapshot_id = snapshot_id;
    pthread_mutex_unlock(&table->lock);
}

void seen_note_refusal(struct table *table)
{
    pthread_mutex_lock(&table->lock);

    struct reader *reader = find_reader(&table->readers, pthread_self());

    reader->for_all.extent = MIN(reader->for_all.extent, READ_SUMMARY);
    reader->for_part.extent = MIN(reader->for_part.extent, READ_SUMMARY);
    pthread_mutex_unlock(&table->lock);
}

varve_status seen_hand_over(struct table *from, struct table *to, varve_error *err)
{
    const struct seen_rows all = seen_rows_of(from, true);
    const struct seen_rows part = seen_rows_of(from, false);

    for (size_t i = 0; i < all.own_count; i++)
        seen_note_written(to, all.own_snapshots[i]);
    TRY(seen_note_read(to, pthread_self(), all.read, err));
    return seen_note_read(to, pthread_self(), part.read, err);
}

struct seen_rows seen_rows_of(struct table *table, bool overwrites_all)
{
    struct readers *readers = &table->readers;

    pthread_mutex_lock(&table->lock);

    const struct reader *reader = find_reader(readers, pthread_self());
    struct seen_rows seen = {.read = overwrites_all ? reader->for_all : reader->for_part};

    for (size_t i = 0; i < MIN(readers->write_count, SEEN_OWN_WRITES); i++) {
        if (pthread_equal(readers->writes[i].thread, pthread_self()))
            seen.own_snapshots[seen.own_count++] = readers->writes[i].snapshot_id;
    }
    pthread_mutex_unlock(&table->lock);
    return seen;
}

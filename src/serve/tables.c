#include "serve/tables.h"

#include <inttypes.h>

#include "base/ascii.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "column/arrow/stream.h"
#include "serve/journals.h"
#include "serve/serve.h"
#include "varve/adapt.h"

#define NAME_MAX_BYTES 200
#define IDLE_US (10 * US_PER_MINUTE)
#define RECOUNT_US (5 * US_PER_SECOND)
#define CHECK_EVERY_US US_PER_SECOND

/* Refusals to adapt that take this long get at most such a share of a table's time. */
#define COSTLY_REFUSAL_US (200 * US_PER_MS)
#define REFUSAL_SHARE 100

/* With a journal, how long requests leave the store alone once it has failed one. */
#define OUTAGE_US (30 * US_PER_SECOND)

/* A lock that is held across requests to the store. When its holder is slow, say with a rewrite or
 * in an outage, others are turned away, lest every worker end up waiting for it. */
struct turn {
    pthread_mutex_t lock;
    _Atomic int64_t since_us; /* 0 while it is free. */
};

#define SLOW_TURN_US (3 * US_PER_SECOND)
#define TURN_LOOK_NS (100 * US_PER_MS * NS_PER_US)

struct outlet {
    struct tables *tables;
    char *name;
    varve_table *table;
    atomic_size_t references;
    _Atomic int64_t checked_us; /* When the table was last asked whether it exists. */

    struct turn turn;             /* Guards changes to what follows. */
    varve_writer *_Atomic writer; /* NULL until there are rows. */
    struct intern columns;
    bool has_had_rows;
    uint64_t refused_schema;
    int64_t refused_until_us;
};

struct tables {
    varve_server *server;
    DIR *journal; /* Locked. */
    bool has_replayed;
    _Atomic int64_t outage_ends_us;

    pthread_mutex_t lock;    /* Guards the outlets, and is never held during a request. */
    struct outlet **outlets; /* By name. Each has a reference from here. */
    size_t count;
    size_t capacity;
    varve_error loss; /* The first news of acknowledged rows that missed their table. */

    struct turn opening; /* For opening and creating tables. Guards what follows. */
    int64_t tables_in_lake;
    int64_t recount_us;
};

/* Names. The library has the last word, but these come first to paths and to lists with commas. */

varve_status name_check(struct slice name, const char *kind, varve_error *err)
{
    bool is_valid = name.length && name.length <= NAME_MAX_BYTES && utf8_is_valid(name);

    for (size_t i = 0; i < name.length && is_valid; i++) {
        const uint8_t c = name.data[i];

        is_valid = c >= 0x80 || ascii_is_letter(c) || ascii_is_digit(c) || c == '_' || c == '-';
    }
    return is_valid ? VARVE_OK
                    : error_set(err, VARVE_INVALID,
                                "'%.*s' is not a name for a %s: use at most %d bytes of letters, "
                                "digits, _ and -",
                                SLICE_ARGS(name), kind, NAME_MAX_BYTES);
}

varve_status name_split(const char *name, struct slice *namespace, varve_error *err)
{
    *namespace = slice_of(name, strcspn(name, "."));
    if (!name[namespace->length])
        return error_set(err, VARVE_INVALID, "'%.*s' is not NAMESPACE.TABLE",
                         SLICE_ARGS(*namespace));
    TRY(name_check(*namespace, "namespace", err));
    return name_check(slice_of_text(name + namespace->length + 1), "table", err);
}

static varve_status turn_take(struct turn *turn, const char *name, varve_error *err)
{
    for (;;) {
        const int64_t since_us = turn->since_us;
        struct timespec until;

        if (since_us && monotonic_us() - since_us > SLOW_TURN_US)
            return error_set(err, VARVE_CONFLICT, "%s is not ready yet; try again", name);
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + TURN_LOOK_NS) / NS_PER_SECOND;
        until.tv_nsec = (until.tv_nsec + TURN_LOOK_NS) % NS_PER_SECOND;
        if (pthread_mutex_timedlock(&turn->lock, &until) == 0) {
            turn->since_us = monotonic_us();
            return VARVE_OK;
        }
    }
}

static void turn_end(struct turn *turn)
{
    turn->since_us = 0;
    pthread_mutex_unlock(&turn->lock);
}

/* Outlets. */

varve_table *outlet_table(const struct outlet *outlet)
{
    return outlet->table;
}

varve_status table_glance(varve_table *table, varve_view **out, varve_error *err)
{
    static const varve_property any_age = {"version-check-interval", "100y"};
    const varve_view_options options = {sizeof options, &any_age, 1, .is_glance = true};

    return varve_view_open(table, &options, out, err);
}

static void note_loss(struct tables *tables, const varve_error *failure)
{
    log_line(&tables->server->log, "%s", failure->message);
    pthread_mutex_lock(&tables->lock);
    if (tables->loss.code == VARVE_OK)
        tables->loss = *failure;
    pthread_mutex_unlock(&tables->lock);
}

static void outlet_free(struct outlet *outlet)
{
    varve_error failure;

    if (varve_writer_close(outlet->writer, &failure) != VARVE_OK)
        note_loss(outlet->tables, &failure);
    varve_table_close(outlet->table);
    pthread_mutex_destroy(&outlet->turn.lock);
    intern_reset(&outlet->columns);
    mem_free(outlet->name);
    mem_free(outlet);
}

void outlet_release(struct outlet *outlet)
{
    if (outlet && !--outlet->references)
        outlet_free(outlet);
}

/* The lock is held. Where the name is, or would be. */
static size_t locate(const struct tables *tables, const char *name, bool *is_there)
{
    size_t low = 0;

    for (size_t high = tables->count; low < high;) {
        const size_t middle = (low + high) / 2;

        if (strcmp(tables->outlets[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *is_there = low < tables->count && strcmp(tables->outlets[low]->name, name) == 0;
    return low;
}

/* NULL if there is no outlet of that name. */
static struct outlet *hold(struct tables *tables, const char *name)
{
    bool is_there;

    pthread_mutex_lock(&tables->lock);

    const size_t at = locate(tables, name, &is_there);
    struct outlet *outlet = is_there ? tables->outlets[at] : NULL;
    if (outlet)
        outlet->references++;
    pthread_mutex_unlock(&tables->lock);
    return outlet;
}

/* The turn for opening is held, so nobody else adds that name. */
static varve_status enlist(struct tables *tables, struct outlet *outlet, varve_error *err)
{
    bool is_there;

    pthread_mutex_lock(&tables->lock);

    const size_t at = locate(tables, outlet->name, &is_there);
    const varve_status rc =
        mem_grow(&tables->outlets, &tables->capacity, tables->count + 1, sizeof(void *), err);
    if (rc == VARVE_OK) {
        memmove(&tables->outlets[at + 1], &tables->outlets[at],
                (tables->count++ - at) * sizeof(void *));
        tables->outlets[at] = outlet;
        outlet->references++;
    }
    pthread_mutex_unlock(&tables->lock);
    return rc;
}

/* The lock is held. The caller gets the list's reference. */
static struct outlet *unlist(struct tables *tables, size_t at)
{
    struct outlet *outlet = tables->outlets[at];

    memmove(&tables->outlets[at], &tables->outlets[at + 1],
            (--tables->count - at) * sizeof(void *));
    return outlet;
}

static void forget(struct outlet *outlet)
{
    struct tables *tables = outlet->tables;
    bool is_there;

    pthread_mutex_lock(&tables->lock);

    const size_t at = locate(tables, outlet->name, &is_there);
    if (is_there && tables->outlets[at] == outlet)
        unlist(tables, at)->references--;
    pthread_mutex_unlock(&tables->lock);
}

/* In these two `table` is moved. */
static varve_status outlet_new(struct tables *tables, const char *name, varve_table *table,
                               struct outlet **out, varve_error *err)
{
    char *own_name = mem_strdup(name);

    *out = own_name ? mem_zalloc(1, sizeof **out) : NULL;
    if (!*out) {
        mem_free(own_name);
        varve_table_close(table);
        return error_no_memory(err);
    }
    **out = (struct outlet){tables, own_name, table, 1, monotonic_us()};
    pthread_mutex_init(&(*out)->turn.lock, NULL);
    return VARVE_OK;
}

static varve_status adopt(struct tables *tables, const char *name, varve_table *table,
                          struct outlet **out, varve_error *err)
{
    struct outlet *fresh;

    TRY(outlet_new(tables, name, table, &fresh, err));

    const varve_status rc = enlist(tables, fresh, err);
    if (rc == VARVE_OK)
        *out = fresh;
    else
        outlet_release(fresh);
    return rc;
}

/* Rows for a table that has been dropped belong in a new one. One request a second asks. */
static bool is_dropped(struct outlet *outlet)
{
    struct tables *tables = outlet->tables;
    const int64_t now_us = monotonic_us();
    int64_t checked_us = outlet->checked_us;

    if (now_us - checked_us < CHECK_EVERY_US ||
        !atomic_compare_exchange_strong(&outlet->checked_us, &checked_us, now_us + OUTAGE_US))
        return false;

    const bool asks = now_us >= tables->outage_ends_us;
    const varve_status rc = asks ? varve_table_refresh(outlet->table, NULL) : VARVE_OK;
    outlet->checked_us = monotonic_us();
    if (rc == VARVE_IO)
        tables->outage_ends_us = monotonic_us() + OUTAGE_US;
    return rc == VARVE_NOT_FOUND;
}

/* The turn for opening is held. */
static varve_status open_outlet(struct tables *tables, const char *name, struct outlet **out,
                                varve_error *err)
{
    varve_table *table;

    *out = hold(tables, name);
    if (*out)
        return VARVE_OK;

    const varve_status rc = varve_table_open(tables->server->lake, name, &table, err);
    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
    return adopt(tables, name, table, out, err);
}

varve_status tables_find(struct tables *tables, const char *name, struct outlet **out,
                         varve_error *err)
{
    *out = hold(tables, name);
    if (*out && !is_dropped(*out))
        return VARVE_OK;
    if (*out)
        forget(*out);
    outlet_release(*out);
    *out = NULL;
    TRY(turn_take(&tables->opening, name, err));

    const varve_status rc = open_outlet(tables, name, out, err);
    turn_end(&tables->opening);
    return rc;
}

void tables_close_idle(struct tables *tables)
{
    /* A journal must be able to take rows while its table cannot be opened. */
    for (size_t at = 0; !tables->journal; at++) {
        struct outlet *idle = NULL;

        pthread_mutex_lock(&tables->lock);

        const bool has_ended = at >= tables->count;
        if (!has_ended && tables->outlets[at]->references == 1 &&
            monotonic_us() - tables->outlets[at]->checked_us > IDLE_US)
            idle = unlist(tables, at--);
        pthread_mutex_unlock(&tables->lock);
        outlet_release(idle);
        if (has_ended)
            return;
    }
}

varve_status tables_settle(struct tables *tables, const struct grant *grant, varve_error *err)
{
    varve_status rc = VARVE_OK;
    struct outlet **held;

    if (!tables->journal)
        return VARVE_OK;
    pthread_mutex_lock(&tables->lock);

    const size_t count = MEM_NEW(held, tables->count + 1, NULL) == VARVE_OK ? tables->count : 0;
    for (size_t i = 0; i < count; i++)
        (held[i] = tables->outlets[i])->references++;
    pthread_mutex_unlock(&tables->lock);
    if (!held)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const char *name = held[i]->name;
        varve_writer *writer = held[i]->writer;

        if (rc == VARVE_OK && writer && grant_covers(grant, slice_of(name, strcspn(name, "."))))
            rc = varve_writer_flush(writer, err);

        /* The table has been dropped. */
        rc = rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
        outlet_release(held[i]);
    }
    mem_free(held);
    return rc;
}

/* Writers. */

static void note_commit(void *context, const varve_append_result *result,
                        const varve_error *failure)
{
    struct outlet *outlet = context;
    varve_server *server = outlet->tables->server;

    if (failure) {
        server->counts.commit_failures++;
        log_sparingly(&server->log, "write to %s: %s", outlet->name, failure->message);
        if (failure->code == VARVE_NOT_FOUND)
            outlet->checked_us = monotonic_us() - CHECK_EVERY_US;
        return;
    }
    if (result->rows_differing)
        log_sparingly(&server->log,
                      "%s: %" PRIu64 " rows were replaced by different ones with their key and "
                      "time; does its series-key lack a column?",
                      outlet->name, result->rows_differing);
    server->counts.commits++;
    server->counts.rows_committed += result->rows;
    tender_note_commit(server->tender, outlet->name);
    if (result->maintenance.code != VARVE_OK) {
        server->counts.upkeep_failures++;
        log_sparingly(&server->log, "maintain %s: %s", outlet->name, result->maintenance.message);
    }
}

/* The outlet's turn is held. */
static varve_status open_writer(struct outlet *outlet, varve_error *err)
{
    const varve_server *server = outlet->tables->server;
    const char *folder = server->settings.journal;
    varve_writer *writer = NULL;

    if (outlet->writer)
        return VARVE_OK;
    if (folder && strlen(outlet->name) > NAME_MAX)
        return error_set(err, VARVE_LIMIT, "with a journal, a table's name has at most %d bytes",
                         NAME_MAX);

    char *journal = folder ? mem_format("%s/%s", folder, outlet->name) : NULL;
    const varve_writer_options options = {.struct_size = sizeof options,
                                          .every_us = server->settings.commit_every_us,
                                          .journal = journal,
                                          .on_commit = note_commit,
                                          .context = outlet};
    const varve_status rc =
        folder && !journal ? error_no_memory(err)
                           : varve_writer_open(server->lake, outlet->name, &options, &writer, err);
    outlet->writer = writer;
    mem_free(journal);

    /* The fault is not with the rows, so their sender should keep them. */
    return rc == VARVE_INVALID || rc == VARVE_UNSUPPORTED ? error_recode(err, VARVE_IO) : rc;
}

uint64_t tables_journal_bytes(struct tables *tables)
{
    uint64_t bytes = 0;

    pthread_mutex_lock(&tables->lock);
    for (size_t i = 0; i < tables->count; i++) {
        varve_writer_counts counts = {sizeof counts};

        if (tables->outlets[i]->writer)
            varve_writer_get_counts(tables->outlets[i]->writer, &counts);
        bytes += counts.journal_bytes;
    }
    pthread_mutex_unlock(&tables->lock);
    return bytes;
}

/* The rows of a table that has lost its name follow it, by a writer that nobody else gets. */
static varve_status replay(struct tables *tables, const char *name, varve_error *err)
{
    struct outlet *outlet;

    TRY(tables_find(tables, name, &outlet, err));
    if (!outlet && !journals_have_rows(tables->journal, name))
        return VARVE_OK;
    if (!outlet)
        TRY(outlet_new(tables, name, NULL, &outlet, err));

    const varve_status rc = open_writer(outlet, err);
    outlet_release(outlet);
    return rc;
}

static varve_status open_journal(struct tables *tables, const char *folder, varve_error *err)
{
    varve_error failure;

    TRY(journals_open(tables->server->lake, folder, &tables->journal, err));

    /* One table's trouble must not keep the others from their rows. Its own writes fail alike. */
    for (const char *name; (name = journals_next(tables->journal));) {
        if (replay(tables, name, &failure) != VARVE_OK) {
            tables->server->counts.commit_failures++;
            log_line(&tables->server->log, "the journal of %s waits: %s", name, failure.message);
        }
    }
    tables->has_replayed = true;
    return VARVE_OK;
}

varve_status tables_open(varve_server *server, struct tables **out, varve_error *err)
{
    struct tables *tables;

    *out = NULL;
    TRY(MEM_NEW(tables, 1, err));
    tables->server = server;
    pthread_mutex_init(&tables->lock, NULL);
    pthread_mutex_init(&tables->opening.lock, NULL);

    const char *journal = server->settings.journal;
    const varve_status rc = journal ? open_journal(tables, journal, err) : VARVE_OK;
    if (rc == VARVE_OK)
        *out = tables;
    else
        status_ignore(tables_close(tables, NULL));
    return rc;
}

static void note_rows_left(struct tables *tables)
{
    varve_error failure;

    for (const char *name; (name = journals_next(tables->journal));) {
        if (!journals_have_rows(tables->journal, name))
            continue;
        status_ignore(error_set(&failure, VARVE_IO,
                                "acknowledged rows for %s are not committed; they wait in %s/%s "
                                "for the next start",
                                name, tables->server->settings.journal, name));
        note_loss(tables, &failure);
    }
}

varve_status tables_close(struct tables *tables, varve_error *err)
{
    if (!tables)
        return VARVE_OK;
    for (size_t i = 0; i < tables->count; i++)
        outlet_free(tables->outlets[i]);
    if (tables->has_replayed)
        note_rows_left(tables);
    if (tables->journal)
        closedir(tables->journal);

    const varve_status rc = tables->loss.code ? error_copy(err, &tables->loss) : VARVE_OK;
    pthread_mutex_destroy(&tables->opening.lock);
    pthread_mutex_destroy(&tables->lock);
    mem_free(tables->outlets);
    mem_free(tables);
    return rc;
}

/* A delivery's batches, held so that the table can be made ready for all before it gets any. */

struct held_rows {
    struct ArrowArrayStream *source;
    struct ArrowSchema schema;
    struct ArrowArray *batches;
    size_t count;
    size_t capacity;
    size_t given;
};

static varve_status hold_rows(struct held_rows *held, varve_error *err)
{
    struct ArrowArrayStream *source = held->source;

    TRY(arrow_stream_check(source, source->get_schema(source, &held->schema), err));
    for (;; held->count++) {
        TRY(MEM_GROW(held->batches, held->capacity, held->count + 1, err));
        TRY(arrow_stream_check(source, source->get_next(source, &held->batches[held->count]), err));
        if (!held->batches[held->count].release)
            return VARVE_OK;
    }
}

static void held_rows_reset(struct held_rows *held)
{
    for (size_t i = held->given; i < held->count; i++)
        held->batches[i].release(&held->batches[i]);
    if (held->schema.release)
        held->schema.release(&held->schema);
    held->source->release(held->source);
    mem_free(held->batches);
}

static int held_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    const struct held_rows *held = stream->private_data;

    return held->source->get_schema(held->source, out);
}

static int held_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    struct held_rows *held = stream->private_data;

    *out = held->given < held->count ? held->batches[held->given++] : (struct ArrowArray){0};
    return 0;
}

static const char *held_error(struct ArrowArrayStream *stream)
{
    const struct held_rows *held = stream->private_data;

    return held->source->get_last_error(held->source);
}

static void held_release(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

/* Creating and adapting. */

/* Adds the fields at every depth, each as its parent's number and its name. */
static varve_status note_columns(struct intern *columns, const struct ArrowSchema *schema,
                                 uint32_t parent, struct buf *key, varve_error *err)
{
    for (int64_t i = 0; i < schema->n_children; i++) {
        const struct ArrowSchema *field = schema->children[i];
        const bool is_named = strcmp(schema->format, "+s") == 0 && field->name;
        uint32_t id;

        buf_clear(key);
        buf_put(key, &parent, sizeof parent);
        buf_put_text(key, is_named ? field->name : "");
        TRY(buf_check(key, err));
        TRY(intern_add(columns, buf_slice(key), &id, err));
        if (strcmp(field->format, "+r") != 0)
            TRY(note_columns(columns, field, id + 1, key, err));
    }
    return VARVE_OK;
}

static varve_status count_new_columns(struct intern *columns, const struct ArrowSchema *schema,
                                      uint32_t *out, varve_error *err)
{
    const uint32_t before = columns->count;
    struct buf key = {0};

    const varve_status rc = note_columns(columns, schema, 0, &key, err);
    buf_reset(&key);
    *out = columns->count - before;
    return rc;
}

/* `columns` has those of the table, and gains those of the rows. */
static varve_status check_columns(const struct tables *tables, const char *name,
                                  struct intern *columns, const struct ArrowSchema *schema,
                                  varve_error *err)
{
    const int64_t most = tables->server->settings.max_columns;
    uint32_t added;

    TRY(count_new_columns(columns, schema, &added, err));
    if (!added || columns->count <= most)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT,
                     "%s would have %" PRIu32 " columns, and --max-columns is %" PRId64, name,
                     columns->count, most);
}

/* The turn for opening is held. */
static varve_status check_table_count(struct tables *tables, const char *name, varve_error *err)
{
    const int64_t most = tables->server->settings.max_tables;
    char **names;

    if (monotonic_us() >= tables->recount_us) {
        TRY(varve_lake_tables(tables->server->lake, &names, err));
        tables->tables_in_lake = 0;
        for (size_t i = 0; names[i]; i++)
            tables->tables_in_lake +=
                grant_covers(&(struct grant){0}, slice_of(names[i], strcspn(names[i], ".")));
        varve_free(names);
        tables->recount_us = monotonic_us() + RECOUNT_US;
    }
    if (tables->tables_in_lake < most)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT, "%s cannot be created: --max-tables is %" PRId64, name,
                     most);
}

/* The turn for opening is held. */
static varve_status create(struct tables *tables, const struct delivery *delivery,
                           const struct ArrowSchema *schema, struct outlet **out, varve_error *err)
{
    const varve_create_options options = {.struct_size = sizeof options,
                                          .schema = schema,
                                          .settings = delivery->settings,
                                          .setting_count = delivery->setting_count};
    varve_server *server = tables->server;
    struct intern columns = {0};
    varve_table *table;

    *out = hold(tables, delivery->table);
    if (*out)
        return VARVE_OK;

    varve_status rc = check_columns(tables, delivery->table, &columns, schema, err);
    intern_reset(&columns);
    TRY(rc);
    TRY(check_table_count(tables, delivery->table, err));
    rc = varve_table_create(server->lake, delivery->table, &options, &table, err);
    if (rc == VARVE_EXISTS) {
        TRY(open_outlet(tables, delivery->table, out, err));
        return *out ? VARVE_OK
                    : error_set(err, VARVE_INVALID, "%s is not a table", delivery->table);
    }
    TRY(rc);
    tables->tables_in_lake++;
    log_line(&server->log, "created %s", delivery->table);
    return adopt(tables, delivery->table, table, out, err);
}

static uint64_t hash_schema(const struct ArrowSchema *schema)
{
    uint64_t hash = hash_bytes(slice_of_text(schema->format)) +
                    3 * hash_bytes(slice_of_text(schema->name ? schema->name : ""));

    for (int64_t i = 0; i < schema->n_children; i++)
        hash = 31 * hash + hash_schema(schema->children[i]);
    return hash;
}

/* The cause may show stored values and other namespaces' names, so only the log has it. What the
 * lake's owner can mend is no fault of the sender's, who should try again. */
static varve_status report_obstacle(const struct outlet *outlet, varve_obstacle obstacle,
                                    varve_error *err)
{
    const bool is_value = obstacle == VARVE_OBSTACLE_VALUE;

    log_sparingly(&outlet->tables->server->log, "%s", err->message);
    return error_set(err, is_value ? VARVE_INVALID : VARVE_CONFLICT,
                     "the columns of %s cannot change as the rows need, since %s; the server's log "
                     "has the details",
                     outlet->name,
                     is_value ? "a stored value would change"
                              : "a rollup, a branch or its Delta log could not follow");
}

/* Finding that a column cannot be widened may take a read of the table. So for a while such rows go
 * straight to the writer, which refuses those that do not fit. */
static varve_status adapt(struct outlet *outlet, const struct delivery *delivery,
                          const struct held_rows *held, varve_error *err)
{
    const int64_t start_us = monotonic_us();

    if (delivery->is_fixed || (start_us < outlet->refused_until_us &&
                               hash_schema(&held->schema) == outlet->refused_schema))
        return VARVE_OK;
    for (size_t i = 0; i < held->count; i++) {
        const varve_adapt_options options = {sizeof options, &held->schema, &held->batches[i],
                                             delivery->tags, delivery->tag_count};
        varve_adapt_result result = {sizeof result};

        const varve_status rc =
            varve_writer_adapt(outlet->writer, outlet->table, &options, &result, err);
        const int64_t took_us = monotonic_us() - start_us;
        if (result.obstacle == VARVE_OBSTACLE_VALUE && took_us > COSTLY_REFUSAL_US) {
            outlet->refused_schema = hash_schema(&held->schema);
            outlet->refused_until_us = start_us + REFUSAL_SHARE * took_us;
        }
        TRY(result.obstacle ? report_obstacle(outlet, result.obstacle, err) : rc);
        if (result.changed)
            log_sparingly(&outlet->tables->server->log, "%s the columns of %s",
                          result.rewritten ? "widened" : "changed", outlet->name);
    }
    return VARVE_OK;
}

static varve_status learn_columns(struct outlet *outlet, varve_error *err)
{
    struct ArrowSchema schema;
    varve_view *view;
    uint32_t count;

    intern_clear(&outlet->columns);
    TRY(table_glance(outlet->table, &view, err));

    varve_status rc = varve_view_schema(view, &schema, err);
    varve_view_close(view);
    TRY(rc);
    rc = count_new_columns(&outlet->columns, &schema, &count, err);
    schema.release(&schema);
    return rc;
}

/* Only rows with a column that the outlet has not seen can pass the limit. */
static varve_status check_growth(struct outlet *outlet, const struct ArrowSchema *wanted,
                                 varve_error *err)
{
    uint32_t count;

    TRY(count_new_columns(&outlet->columns, wanted, &count, err));
    if (!count)
        return VARVE_OK;
    TRY(learn_columns(outlet, err));
    return check_columns(outlet->tables, outlet->name, &outlet->columns, wanted, err);
}

static varve_status is_first_load(struct outlet *outlet, bool *out, varve_error *err)
{
    varve_writer_counts counts = {sizeof counts};
    varve_view *view;

    TRY(table_glance(outlet->table, &view, err));
    varve_writer_get_counts(outlet->writer, &counts);
    *out = !varve_view_snapshot_id(view) && !counts.journal_bytes && !counts.buffer_bytes;
    varve_view_close(view);
    outlet->has_had_rows = !*out;
    return VARVE_OK;
}

/* Only its commit shows whether a table's first rows fit its key, so they pass the journal by, and
 * their sender hears of a refusal. */
static varve_status commit_first_load(struct outlet *outlet, struct ArrowArrayStream *rows,
                                      const varve_batch_options *batch, varve_error *err)
{
    const varve_append_options options = {.struct_size = sizeof options,
                                          .batch_id = batch->batch_id};
    varve_append_result result = {sizeof result};

    TRY(varve_table_append(outlet->table, rows, &options, &result, err));
    note_commit(outlet, &result, NULL);
    batch->on_durable(batch->context, result.duplicate, NULL);
    return VARVE_OK;
}

static varve_status refuse_rollup(struct outlet *outlet, varve_error *err)
{
    varve_view *view;

    TRY(table_glance(outlet->table, &view, err));

    const bool is_rollup = varve_contract_is_rollup(varve_view_contract(view));
    varve_view_close(view);
    return is_rollup ? error_set(err, VARVE_INVALID,
                                 "%s is a rollup, whose rows come from its source", outlet->name)
                     : VARVE_OK;
}

static varve_status deliver(struct outlet *outlet, const struct delivery *delivery,
                            struct held_rows *held, const varve_batch_options *options,
                            varve_error *err)
{
    struct ArrowArrayStream rows = {held_schema, held_next, held_error, held_release, held};
    bool is_first = false;
    varve_status rc;

    TRY(turn_take(&outlet->turn, outlet->name, err));

    /* It knows columns only once it has taken rows. */
    if (!outlet->columns.count)
        TRY_DONE(refuse_rollup(outlet, err));
    TRY_DONE(open_writer(outlet, err));
    TRY_DONE(check_growth(outlet, &held->schema, err));
    TRY_DONE(adapt(outlet, delivery, held, err));
    if (outlet->tables->journal && !outlet->has_had_rows)
        TRY_DONE(is_first_load(outlet, &is_first, err));
    if (is_first)
        rc = commit_first_load(outlet, &rows, options, err);
done:
    if (rc != VARVE_OK)
        intern_reset(&outlet->columns);
    turn_end(&outlet->turn);
    return rc != VARVE_OK || is_first ? rc
                                      : varve_writer_append(outlet->writer, &rows, options, err);
}

varve_status tables_write(struct tables *tables, const struct delivery *delivery,
                          durable_fn on_durable, void *context, varve_error *err)
{
    const varve_batch_options options = {sizeof options, delivery->batch_id, on_durable, context,
                                         .no_wait = true};
    struct held_rows held = {delivery->rows};
    struct outlet *outlet = NULL;
    varve_status rc;

    TRY_DONE(hold_rows(&held, err));
    if (!held.count) {
        on_durable(context, false, NULL);
        goto done;
    }
    TRY_DONE(tables_find(tables, delivery->table, &outlet, err));
    if (!outlet) {
        TRY_DONE(turn_take(&tables->opening, delivery->table, err));
        rc = create(tables, delivery, &held.schema, &outlet, err);
        turn_end(&tables->opening);
        TRY_DONE(rc);
    }
    rc = deliver(outlet, delivery, &held, &options, err);
done:
    if (rc == VARVE_NOT_FOUND && outlet)
        forget(outlet);
    outlet_release(outlet);
    held_rows_reset(&held);
    return rc;
}

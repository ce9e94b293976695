/* The writers of an endless import, and what there is to report of them. */
#include "base/mem.h"
#include "import/import.h"
#include "ingest/ingest.h"

/* One table. Its writer's threads add to the news. */
struct outlet {
    struct outlet *next;
    struct outlets *outlets;
    struct writer *writer; /* NULL until it is needed. */
    struct table_load news;
    bool has_news;
    bool is_failing;
    varve_error failure; /* The first since a commit, until it is reported. */
};

struct outlets {
    struct importer *importer;
    int64_t every_us;
    struct writer_crews *crews;
    pthread_mutex_t lock; /* Guards the outlets' news and failures. */
    struct outlet *first;
    size_t count;
    struct arena arena;

    struct import round; /* Its notes last, so that each is told once. */
    int64_t reported_us;
};

varve_status outlets_new(struct importer *importer, int64_t every_us, struct outlets **out,
                         varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    **out = (struct outlets){importer, every_us, .round.importer = importer,
                             .round.text = importer->text, .reported_us = monotonic_us()};
    pthread_mutex_init(&(*out)->lock, NULL);
    return VARVE_OK;
}

void outlets_free(struct outlets *outlets)
{
    for (const struct outlet *outlet = outlets->first; outlet; outlet = outlet->next)
        writer_free(outlet->writer);
    writer_crews_free(outlets->crews);
    pthread_mutex_destroy(&outlets->lock);
    import_end(&outlets->round);
    arena_reset(&outlets->arena);
    mem_free(outlets);
}

struct notes *outlets_notes(struct outlets *outlets)
{
    return &outlets->round.notes;
}

static varve_status find_outlet(struct outlets *outlets, const char *name, struct outlet **out,
                                varve_error *err)
{
    static const struct type some_schema = {TYPE_STRUCT};
    struct outlet **link = &outlets->first;

    while (*link && strcmp((*link)->news.name, name) != 0)
        link = &(*link)->next;
    if (!*link) {
        name = arena_strdup(&outlets->arena, name);
        TRY(name ? ARENA_NEW(&outlets->arena, *link, 1, err) : error_no_memory(err));
        **link = (struct outlet){.outlets = outlets, .news = {name, .table_schema = &some_schema}};
        outlets->count++;
    }
    *out = *link;
    return VARVE_OK;
}

static void add_result(varve_append_result *sum, const varve_append_result *result)
{
    sum->rows += result->rows;
    sum->rows_replaced += result->rows_replaced;
    sum->rows_differing += result->rows_differing;
    sum->rows_superseded += result->rows_superseded;
    sum->rows_unchanged += result->rows_unchanged;
    sum->rows_future += result->rows_future;
    sum->rows_expired += result->rows_expired;
    sum->rows_unkept += result->rows_unkept;
    sum->files += result->files;
    sum->bytes += result->bytes;
    if (result->maintenance.code != VARVE_OK)
        sum->maintenance = result->maintenance;
}

static void hear(void *context, const varve_append_result *result, const varve_error *failure)
{
    struct outlet *outlet = context;

    pthread_mutex_lock(&outlet->outlets->lock);
    if (result)
        add_result(&outlet->news.result, result);
    else if (!outlet->is_failing)
        outlet->failure = *failure;
    outlet->has_news |= result != NULL;
    outlet->is_failing = !result;
    pthread_mutex_unlock(&outlet->outlets->lock);
}

static varve_status open_writer(struct outlets *outlets, struct outlet *outlet, varve_error *err)
{
    const struct importer *importer = outlets->importer;
    const varve_writer_options options = {.every_us = outlets->every_us,
                                          .on_commit = hear,
                                          .context = outlet,
                                          .maintain = importer->options.maintain,
                                          .keep_ingest_time = importer->options.keep_ingest_time};

    if (!outlets->crews)
        TRY(writer_crews_new(&outlets->crews, err));
    TRY(writer_new(&importer->upkeep, outlets->crews, outlet->news.name, &options, &outlet->writer,
                   err));

    const varve_status rc = writer_start(outlet->writer, NULL, err);
    if (rc != VARVE_OK) {
        writer_free(outlet->writer);
        outlet->writer = NULL;
    }
    return rc;
}

varve_status outlets_write(struct outlets *outlets, const struct table_load *load,
                           struct batch_source *source, varve_error *err)
{
    struct outlet *outlet;

    TRY(find_outlet(outlets, load->table->name, &outlet, err));
    if (!outlet->writer)
        TRY(open_writer(outlets, outlet, err));
    return writer_append(outlet->writer, source, &(varve_batch_options){0}, err);
}

varve_status outlets_commit(struct outlets *outlets, const struct table_load *load,
                            varve_error *err)
{
    struct outlet *outlet;

    TRY(find_outlet(outlets, load->table->name, &outlet, err));
    if (outlet->writer) {
        TRY(writer_pause(outlet->writer, err));
        writer_resume(outlet->writer);
    }
    return VARVE_OK;
}

varve_status outlets_count(struct outlets *outlets, const struct import *piece, varve_error *err)
{
    struct import *round = &outlets->round;

    round->rows_rejected += piece->rows_rejected;
    round->outcome.wall_times.skipped += piece->outcome.wall_times.skipped;
    round->outcome.wall_times.repeated += piece->outcome.wall_times.repeated;
    round->outcome.wall_times.later += piece->outcome.wall_times.later;
    for (size_t i = 0; i < piece->load_count; i++) {
        const struct table_load *load = &piece->loads[i];
        struct outlet *outlet;

        if (!load->table || (piece->outlets && !load->created))
            continue;
        TRY(find_outlet(outlets, load->table->name, &outlet, err));
        hear(outlet, &load->result, NULL);
        outlet->news.created = load->created;
        outlet->news.key_hint =
            load->key_hint ? arena_strdup(&outlets->arena, load->key_hint) : NULL;
    }
    return VARVE_OK;
}

static varve_status take_news(struct import *round, struct outlet *outlet, bool *has_failure,
                              varve_error *err)
{
    struct table_load *news = &outlet->news;

    if (outlet->has_news) {
        if (!round->loads)
            TRY(ARENA_NEW(&round->arena, round->loads, outlet->outlets->count, err));
        round->loads[round->load_count++] = *news;
        *news = (struct table_load){news->name, .table_schema = news->table_schema};
        outlet->has_news = false;
    }
    if (outlet->failure.code == VARVE_OK)
        return VARVE_OK;
    outlet->failure.code = VARVE_OK;
    *has_failure = true;
    return notes_add(&round->notes, err, "Carrying on after a failure: %s",
                     outlet->failure.message);
}

static varve_status report(struct outlets *outlets, bool is_last, varve_error *err)
{
    const varve_import_options *options = &outlets->importer->options;
    struct import *round = &outlets->round;
    const bool is_overdue =
        is_last || monotonic_us() - outlets->reported_us > 2 * options->follow_every_us;
    bool has_failure = false;
    varve_status rc = VARVE_OK;
    char *text = NULL;

    pthread_mutex_lock(&outlets->lock);
    for (struct outlet *outlet = outlets->first; outlet && rc == VARVE_OK; outlet = outlet->next)
        rc = take_news(round, outlet, &has_failure, err);
    pthread_mutex_unlock(&outlets->lock);
    if (!round->load_count && !has_failure && !(round->rows_rejected && is_overdue))
        return rc;
    if (rc == VARVE_OK)
        rc = import_report(round, &text, err);
    if (rc == VARVE_OK && options->on_commit)
        options->on_commit(options->on_commit_context, text);
    mem_free(text);

    if (round->notes.sentences.count > LIMIT_COLUMNS)
        notes_reset(&round->notes);
    arena_reset(&round->arena);
    *round = (struct import){outlets->importer, round->text, .notes = round->notes,
                             .notes_told = round->notes.sentences.count};
    outlets->reported_us = monotonic_us();
    return rc;
}

varve_status outlets_report(struct outlets *outlets, varve_error *err)
{
    return report(outlets, false, err);
}

varve_status outlets_finish(struct outlets *outlets, varve_error *err)
{
    varve_status rc = VARVE_OK;

    for (struct outlet *outlet = outlets->first; outlet; outlet = outlet->next) {
        varve_error failure;

        if (!outlet->writer || writer_finish(outlet->writer, &failure) == VARVE_OK)
            continue;
        outlet->failure.code = VARVE_OK;
        if (rc == VARVE_OK)
            rc = error_copy(err, &failure);
        else
            error_prefix(err, "%s; also", failure.message);
    }

    const varve_status reported = report(outlets, true, rc == VARVE_OK ? err : NULL);
    return rc == VARVE_OK ? reported : rc;
}

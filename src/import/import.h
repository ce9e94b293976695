/* Loading files of text and Parquet into tables, with one commit for each table.
 *
 * An import gathers its inputs, turns them into one `struct table_load` for each table, and only
 * then writes. Text is read twice: a survey settles types and readings from all of it, so that
 * nothing is created from a guess, and a second pass converts it. */
#ifndef IMPORT_IMPORT_H
#define IMPORT_IMPORT_H

#include <stdio.h>

#include "maintain/upkeep.h"
#include "text/source.h"
#include "text/time/repeats.h"
#include "varve/import.h"

#define STDIN_NAME "standard input"

struct outlets;

/* What lasts for a whole call. */
struct importer {
    struct upkeep upkeep;
    struct store *store;
    const struct runtime *runtime;
    const char *name;    /* NULL when only a schema is wanted. */
    struct table *table; /* If set, no other is written. Borrowed. */
    varve_import_options options;
    struct text_options text;
    const char *date_column; /* These two are from --time-column DATE,TIME. */
    const char *clock_column;
    int64_t next_untimed_us; /* The first time that no point has been given. */
    bool is_decoding;        /* For a stream that others write: the table is taken as last seen. */
    FILE *rejects;
    struct arena arena;
};

/* The rows for one table. */
struct table_load {
    const char *name;
    struct table *table; /* NULL while it does not exist. */
    struct table_state *state;
    const struct type *schema; /* Of the input; NULL if it has no rows. */
    varve_property *settings;
    size_t setting_count;
    struct plan plan;      /* For text. */
    struct name_list tags; /* For line protocol: the series key, with what this load adds. */

    /* The table's columns and contract, with what this load adds. NULL if there is no table. */
    const struct type *table_schema;
    struct contract contract;

    bool created;
    varve_append_result result;
    uint64_t rows_inserted; /* By a merge. */
    const char *key_hint;
    struct buf preview; /* JSON arrays, joined by commas. */
};

/* One round of importing: all of an ordinary call, or one commit of an endless one. Start it with
 * import_begin. */
struct import {
    struct importer *importer;
    struct text_options text;
    struct arena arena;
    struct notes notes;
    uint32_t notes_told; /* How many of them an earlier round has reported. */

    const char *only_name; /* For messages, if one path was given. */
    struct text_file *files;
    size_t file_count;
    size_t file_capacity;

    struct survey survey;
    struct table_load *loads;
    size_t load_count;
    uint64_t rows_rejected;
    struct source_outcome outcome;
    struct repeats *repeats; /* Borrowed from the feed that this is a piece of, or NULL. */
    struct outlets *outlets; /* If set, its writers take the rows for tables that exist. */
};

static inline bool import_reads_files(const struct import *import)
{
    return !import->importer->is_decoding && import->importer->options.follow_every_us <= 0;
}

/* import.c */

/* As varve_import_files and varve_import_schema. `table` is NULL, or the open one of that name. */
varve_status import_files(const struct upkeep *upkeep, const char *name, struct table *table,
                          const char *const *paths, size_t path_count,
                          const varve_import_options *options, char **report, varve_error *err);
varve_status import_schema(const struct upkeep *upkeep, const char *path,
                           const varve_import_options *options, struct ArrowSchema *out,
                           varve_error *err);

struct import import_begin(struct importer *importer);
void import_end(struct import *import);

/* The first steps of import_run: make the loads, and work out the table of each. */
varve_status import_plan_loads(struct import *import, varve_error *err);
varve_status import_design_load(struct import *import, struct table_load *load, varve_error *err);

/* Loads `import->files`, which have been sniffed. `report` may be NULL. */
varve_status import_run(struct import *import, char **report, varve_error *err);

/* Reads all of `rows` for the report of a dry run. */
varve_status import_rehearse(struct import *import, struct table_load *load,
                             struct batch_source *rows, varve_error *err);

/* Gives the load's table, which exists, the columns, types and tags that its plan calls for. */
varve_status import_adapt_table(const struct import *import, const struct table_load *load,
                                varve_error *err);

/* options.c */

varve_status importer_init(struct importer *importer, const struct upkeep *upkeep, const char *name,
                           const varve_import_options *options, varve_error *err);
void importer_reset(struct importer *importer);

/* inputs.c */

/* Adds the files that `path` stands for, sniffed, leaving out empty ones. */
varve_status import_add_path(struct import *import, const char *path, varve_error *err);
varve_status import_add_input(struct import *import, const struct input *input, varve_error *err);
void import_close_inputs(struct import *import);

/* Appends what arrives within a tenth of a second, which may be nothing. */
varve_status import_read_pipe(int descriptor, const char *name, struct buf *out, bool *ended,
                              varve_error *err);

/* folders.c */

varve_status import_read_folders(struct arena *arena, struct text_file *file, varve_error *err);
const struct folder_column *import_find_folder(const struct text_file *file, const char *name);

/* Forgets the columns that `table`, which may be NULL, lacks and that tell no two files apart. */
varve_status import_drop_shared_folders(struct import *import, const struct type *table,
                                        varve_error *err);

/* For Parquet. Adds the columns that `schema` and `table`, which may be NULL, both lack. */
varve_status import_add_folder_fields(struct import *import, const struct type *table,
                                      struct type *schema, varve_error *err);

/* For Parquet. Gives `*schema` the folders' values as defaults, for the columns that `own` lacks.
 */
varve_status import_default_to_folders(struct arena *arena, const struct text_file *file,
                                       const struct type *own, const struct type **schema,
                                       varve_error *err);

/* rejects.c */

/* Opens the file to add to it, unless it is one of the inputs. */
varve_status rejects_open(struct import *import, varve_error *err);

/* A reject_fn whose context is the `struct import`. */
varve_status rejects_write(void *context, const char *file, uint64_t line, const char *reason,
                           struct slice text, varve_error *err);

/* settings.c: a load's table and settings. */

/* Opens the table if it exists, and copies the caller's settings. */
varve_status table_load_init(struct import *import, struct table_load *load, const char *name,
                             bool must_exist, varve_error *err);

/* The value of a setting under any of its spellings, or NULL. */
const char *settings_get(const varve_property *settings, size_t count, const char *name);

/* `value` is borrowed; NULL means that making it ran out of memory. */
varve_status table_load_set(struct table_load *load, const char *name, const char *value,
                            varve_error *err);
varve_status table_load_set_list(struct import *import, struct table_load *load, const char *name,
                                 struct name_list list, varve_error *err);
varve_status table_load_get_list(struct import *import, const struct table_load *load,
                                 const char *name, struct name_list *out, varve_error *err);

/* Respells the columns that settings name as `columns` has them. */
varve_status table_load_match_columns(struct import *import, struct table_load *load,
                                      const struct type *columns, varve_error *err);

/* Lets the chunk of a new table follow the volume of its first rows. */
varve_status table_load_hint_volume(struct import *import, struct table_load *load, uint64_t rows,
                                    uint64_t days, varve_error *err);

/* text.c and parquet.c each make the loads, and then open their rows. */

varve_status import_plan_text(struct import *import, varve_error *err);
varve_status import_check_text_keys(struct import *import, const struct table_load *load,
                                    varve_error *err);
varve_status import_open_text(struct import *import, struct table_load *load,
                              struct batch_source **out, varve_error *err);
varve_status import_plan_parquet(struct import *import, varve_error *err);

/* The batches have the table's schema. */
varve_status import_open_parquet(struct import *import, const struct table_load *load,
                                 struct batch_source **out, varve_error *err);

/* time_column.c */

/* Sets `import->text.joined` if the surveyed sheet has its time in two columns, and the load's
 * time column if the caller named two. */
varve_status import_find_time_pair(struct import *import, struct table_load *load,
                                   varve_error *err);

/* The batches of `input`, which is moved, with the timestamps that `table` keeps otherwise cast in
 * `zone`. */
varve_status import_open_wall_clock(const struct zone *zone, struct batch_source *input,
                                    const struct type *table, struct batch_source **out,
                                    varve_error *err);

/* Takes the zone from the name of the time column, and refuses times whose AM or PM stands apart.
 */
varve_status import_read_around_time(struct import *import, const char *name, varve_error *err);

/* key_hint.c */

/* If many rows of the batch share a time, the columns that tell them apart; else NULL. */
varve_status import_suggest_key(struct arena *arena, const struct vector *batch,
                                const char *time_column, const char **out, varve_error *err);

/* report.c */

void import_add_preview(struct table_load *load, const struct vector *batch, size_t rows);
varve_status import_report(struct import *import, char **report, varve_error *err);

/* outlets.c: a writer for each table of an endless input, and what there is to report of them. */

varve_status outlets_new(struct importer *importer, int64_t every_us, struct outlets **out,
                         varve_error *err);
void outlets_free(struct outlets *outlets);
varve_status outlets_write(struct outlets *outlets, const struct table_load *load,
                           struct batch_source *source, varve_error *err);

/* Commits the rows that wait for a table. */
varve_status outlets_commit(struct outlets *outlets, const struct table_load *load,
                            varve_error *err);

/* Takes over what a piece has to report, whose notes are borrowed from outlets_notes. */
struct notes *outlets_notes(struct outlets *outlets);
varve_status outlets_count(struct outlets *outlets, const struct import *piece, varve_error *err);

/* Calls `on_commit` if there is news. */
varve_status outlets_report(struct outlets *outlets, varve_error *err);

/* Commits what waits, and reports it. It must come before outlets_free. */
varve_status outlets_finish(struct outlets *outlets, varve_error *err);

/* follow.c */

varve_status import_follow(struct importer *importer, char **report, varve_error *err);

/* For a merge, refuses an input that lacks one of the columns in some of its files or rows. */
varve_status import_check_merged(const struct import *import, const struct type *columns,
                                 lacked_by_fn lacked_by, const void *input, varve_error *err);

#endif

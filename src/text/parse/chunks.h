/* One pass over some files. The calling thread reads them and cuts them into chunks of whole rows;
 * the pool parses a few chunks ahead; and the caller gets them back in order. */
#ifndef TEXT_PARSE_CHUNKS_H
#define TEXT_PARSE_CHUNKS_H

#include "base/limits.h"
#include "base/pool.h"
#include "column/vector.h"
#include "text/parse/dialect.h"

/* Small enough that a chunk and its cells stay in a core's cache. */
#define CHUNK_BYTES (256 * KIB)

/* Told of a row that is left out. `line` counts from 1. */
typedef varve_status (*reject_fn)(void *context, const char *file, uint64_t line,
                                  const char *reason, struct slice text, varve_error *err);

/* Sniffed files and what is needed to read them. Everything is borrowed. */
struct text_set {
    const struct runtime *runtime;
    const struct text_options *options;
    struct text_file *files;
    size_t file_count;
    const varve_progress *progress; /* May be NULL. */
    size_t chunk_bytes;             /* 0: CHUNK_BYTES. */

    /* Under `options->skips_bad_rows`; may be NULL. */
    reject_fn reject;
    void *reject_context;
};

struct chunk_of_text {
    const struct text_file *file;
    uint64_t first_line; /* From 1. Not yet known to the pass's `work`. */
    struct sheets sheets;
    size_t unparsed; /* How many of the problems the parser found; the work's come after. */

    /* What the work makes. */
    void *result; /* In the arena of the sheets. */
    struct vector batch;
};

struct pass {
    struct text_set set;
    const char *stage; /* For progress. */
    struct line_filter filter;

    /* Rows that do not parse were rejected by an earlier pass. */
    bool unparsed_are_known;

    /* Runs on any thread, after parsing. */
    varve_status (*work)(const void *context, struct chunk_of_text *chunk, varve_error *err);
    const void *context;
};

struct chunk_reader;

varve_status chunks_open(const struct pass *pass, struct chunk_reader **out, varve_error *err);
void chunks_close(struct chunk_reader *reader);

/* Points `*out` at the next chunk, which lasts until the next call, or at NULL after the last. A
 * bad row is an error that names its file and line, unless the options skip such rows. */
varve_status chunks_next(struct chunk_reader *reader, struct chunk_of_text **out, varve_error *err);

#endif

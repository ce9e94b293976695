/* The files of web/, and uPlot's. cmake/Embed.cmake writes the array. */
#ifndef SERVE_HTTP_PAGE_H
#define SERVE_HTTP_PAGE_H

#include <stddef.h>

struct page_file {
    const char *name; /* NULL after the last. */
    const unsigned char *data;
    size_t size;
};

extern const struct page_file page_files[];

#endif

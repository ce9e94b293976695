/* Users' text stays text in JSON and CSV. The input need not be valid UTF-8. */
#ifndef TEXT_PRINT_QUOTE_H
#define TEXT_PRINT_QUOTE_H

#include "base/buf.h"

/* A whole JSON string or CSV field, quotes included. `guards` keeps a formula from running. */
void quote_json(struct buf *out, const char *bytes, size_t length);
void quote_csv(struct buf *out, const char *bytes, size_t length, bool guards);

#define NOT_UTF8 UINT32_MAX

/* Reads one character, or one byte that is NOT_UTF8. Returns its length. */
size_t quote_decode(const char *bytes, size_t length, uint32_t *character);

/* Control codes, the marks that reorder or break a line, and the two that XML forbids. */
bool quote_is_control(uint32_t c);

#define QUOTE_CONTROL_SIZE 12

/* JSON's escape for one of those. */
const char *quote_control(uint32_t c, char room[QUOTE_CONTROL_SIZE]);

#endif

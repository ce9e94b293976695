/* The patterns of to_char, to_date and to_timestamp, in terms of strftime and strptime. */
#include <strings.h>

#include "base/cursor.h"
#include "base/mem.h"
#include "sql/postgres/postgres.h"

struct pattern_field {
    const char *name;
    const char *code;     /* For strftime, or NULL. */
    const char *unpadded; /* The same after FM, if it differs. */
    const char *value;    /* Otherwise an expression; and with none the field is refused. */
};

/* A name comes before those that start it. */
static const struct pattern_field fields[] = {
    {"HH24", "%H", "%-H"},
    {"HH12", "%I", "%-I"},
    {"HH", "%I", "%-I"},
    {"MI", "%M", "%-M"},
    {"SSSS"},
    {"SS", "%S", "%-S"},
    {"MS", "%g"},
    {"US", "%f"},
    {"FF3", "%g"},
    {"FF6", "%f"},
    {"FF"},
    {"AM", "%p"},
    {"PM", "%p"},
    {"A.M."},
    {"P.M."},
    {"YYYY", "%Y"},
    {"YYY"},
    {"YY", "%y", "%-y"},
    {"IYYY", "%G"},
    {"IY"},
    {"IW", "%V"},
    {"IDDD"},
    {"ID", "%u"},
    {"MONTH", "%B"},
    {"MON", "%b"},
    {"MM", "%m", "%-m"},
    {"DAY", "%A"},
    {"DY", "%a"},
    {"DDD", "%j", "%-j"},
    {"DD", "%d", "%-d"},
    {"D", .value = "(dayofweek($1) + 1)"},
    {"Q", .value = "quarter($1)"},
    {"WW", .value = "lpad(((dayofyear($1) + 6) // 7)::VARCHAR, 2, '0')"},
    {"W", .value = "((day($1) + 6) // 7)"},
    {"OF", "%z"},
    {"TZ"},
    {"TH"},
    {"TM"},
    {"CC"},
    {"RM"},
    {"BC"},
    {"AD"},
    {"FX"},
    {"J"},
    {"Y"},
    {"I"},
};

struct translation {
    struct buf format; /* Since the last part. */
    struct buf parts;  /* Each is followed by ||. */
    bool has_field;
};

static void end_format(struct translation *self)
{
    if (!self->format.length)
        return;
    buf_put_text(&self->parts, "strftime($1, ");
    sql_put_string(&self->parts, buf_slice(&self->format));
    buf_put_text(&self->parts, ") || ");
    self->parts.failed |= self->format.failed;
    buf_clear(&self->format);
}

/* A word has the case of its field, and the longer ones are padded. */
static void put_field(struct translation *self, const struct pattern_field *field,
                      const uint8_t *written, bool is_unpadded, bool is_for_reading)
{
    const char *code = is_unpadded && field->unpadded ? field->unpadded : field->code;
    const bool is_word = code && strchr("aAbBp", code[1]) && !is_for_reading;
    const bool is_padded = is_word && strchr("AB", code[1]) && !is_unpadded;
    const char *cased = !is_word                             ? ""
                        : written[0] >= 'a'                  ? "lower"
                        : written[1] < 'a' && code[1] != 'p' ? "upper"
                                                             : "";

    self->has_field = true;
    if (code && !*cased && !is_padded) {
        buf_put_text(&self->format, code);
        return;
    }
    end_format(self);
    if (code)
        buf_put_format(&self->parts, "%s(%s(strftime($1, '%s'))%s) || ", is_padded ? "rpad" : "",
                       cased, code, is_padded ? ", 9, ' '" : "");
    else
        buf_put_format(&self->parts, "%s::VARCHAR || ", field->value);
}

static const struct pattern_field *find_field(struct slice rest)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (ascii_is_word(slice_of(rest.data, MIN(rest.length, strlen(fields[i].name))),
                          fields[i].name))
            return &fields[i];
    }
    return NULL;
}

static varve_status translate(struct translation *self, const char *pattern, bool is_for_reading,
                              varve_error *err)
{
    struct cursor in = cursor_of(slice_of_text(pattern));
    bool is_quoted = false;

    while (!cursor_done(&in)) {
        const bool is_unpadded =
            !is_quoted && (cursor_take_text(&in, "FM") || cursor_take_text(&in, "fm"));
        const struct pattern_field *field = is_quoted ? NULL : find_field(cursor_rest(&in));

        if (field && !field->code && (!field->value || is_for_reading))
            return error_set(err, VARVE_UNSUPPORTED,
                             "a pattern cannot have %s; strftime and strptime have more",
                             field->name);
        if (field) {
            put_field(self, field, in.at, is_unpadded, is_for_reading);
            in.at += strlen(field->name);
        } else if (cursor_take(&in, '"')) {
            is_quoted = !is_quoted;
        } else if (!cursor_done(&in)) {
            buf_put_text(&self->format, *in.at == '%' ? "%" : "");
            buf_put_byte(&self->format, *in.at++);
        }
    }
    if (!self->has_field || strstr(pattern, "99") || strstr(pattern, "0D0"))
        return error_set(err, VARVE_UNSUPPORTED,
                         "the pattern '%s' is not one for times; format() is for numbers", pattern);
    return VARVE_OK;
}

varve_status postgres_put_pattern_call(const char *function, const char *pattern, struct buf *out,
                                       varve_error *err)
{
    const bool is_for_reading = strcasecmp(function, "to_char") != 0;
    struct translation self = {0};
    const varve_status rc = translate(&self, pattern, is_for_reading, err);

    if (rc == VARVE_OK && is_for_reading) {
        buf_put_text(out, "strptime($1, ");
        sql_put_string(out, buf_slice(&self.format));
        buf_put_text(out, strcasecmp(function, "to_date") == 0 ? ")::DATE" : ")::TIMESTAMPTZ");
    } else if (rc == VARVE_OK) {
        end_format(&self);
        if (!self.parts.failed)
            buf_put(out, self.parts.data, self.parts.length - strlen(" || "));
    }
    out->failed |= self.parts.failed || self.format.failed;
    buf_reset(&self.parts);
    buf_reset(&self.format);
    return rc;
}

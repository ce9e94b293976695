/* Patterns run on PCRE2's automaton, which like RE2 does not backtrack. */
#include "serve/metrics/matcher.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/cursor.h"
#include "base/mem.h"
#include "base/utf8.h"

#define WORKSPACE_INTS 16384
#define MESSAGE_SIZE 160

/* Bounds the lookarounds and recursions of PCRE2, which RE2 does not have. */
#define MOST_DEPTH 16

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    int workspace[WORKSPACE_INTS];
};

static bool is_one_of(uint8_t c, const char *set)
{
    return c && strchr(set, c);
}

/* Dashboards send lists of any length, such as a|b\.c. They need no pattern, and can prune. */
static varve_status read_list(struct slice text, struct intern *out, bool *is_list,
                              varve_error *err)
{
    static const char special[] = "\\.+*?()|[]{}^$";
    struct cursor in = cursor_of(text);
    struct buf value = {0};
    uint32_t id;

    /* One pair of parentheses may surround it. */
    if (text.length > 1 && in.end[-1] == ')' && cursor_take(&in, '('))
        in.end--;
    *is_list = true;

    varve_status rc = buf_reserve(&value, text.length, err);
    for (bool has_more = true; has_more && rc == VARVE_OK; has_more = cursor_take(&in, '|')) {
        for (value.length = 0; *is_list && !cursor_done(&in) && *in.at != '|';) {
            const bool is_escaped = cursor_take(&in, '\\');

            *is_list = is_escaped ? is_one_of(cursor_peek(&in), special) ||
                                        is_one_of(cursor_peek(&in), "-/")
                                  : !is_one_of(*in.at, special);
            if (*is_list)
                value.data[value.length++] = *in.at++;
        }
        if (!*is_list)
            break;
        rc = intern_add(out, buf_slice(&value), &id, err);
    }
    buf_reset(&value);
    return rc;
}

/* What follows a backslash. RE2's \s lacks the vertical tab, and its \v is nothing else. */
static void translate_escape(struct cursor *in, bool in_class, struct buf *out)
{
    const uint8_t *start = in->at - 1;

    if (cursor_take(in, 's')) {
        buf_put_text(out, in_class ? "\\t\\n\\f\\r\\x20" : "[\\t\\n\\f\\r ]");
    } else if (cursor_take(in, 'S')) {
        buf_put_text(out, in_class ? "\\x0b\\S" : "[\\x0b\\S]");
    } else if (cursor_take(in, 'v')) {
        buf_put_text(out, "\\x0b");
    } else if (cursor_take(in, 'Q')) {
        while (!cursor_done(in) && !cursor_take_text(in, "\\E"))
            in->at++;
        buf_put(out, start, (size_t)(in->at - start));
    } else {
        in->at += !cursor_done(in);
        buf_put(out, start, (size_t)(in->at - start));
    }
}

/* A hyphen after a class such as \d, which RE2 takes for itself and PCRE2 refuses. */
static void translate_hyphen(struct cursor *in, struct buf *out)
{
    if (cursor_take(in, '-'))
        buf_put_text(out, "\\-");
}

/* What follows the opening bracket. */
static void translate_class(struct cursor *in, struct buf *out)
{
    buf_put_text(out, cursor_take(in, '^') ? "[^" : "[");
    for (bool is_first = true; !cursor_done(in); is_first = false) {
        const struct slice rest = cursor_rest(in);
        const uint8_t *name_end = slice_starts_with(rest, slice_of_text("[:"))
                                      ? memmem(rest.data, MIN(rest.length, 12), ":]", 2)
                                      : NULL;

        if (name_end) {
            in->at = name_end + 2;
            buf_put(out, rest.data, (size_t)(in->at - rest.data));
            translate_hyphen(in, out);
        } else if (cursor_take(in, '\\')) {
            const bool is_class = is_one_of(cursor_peek(in), "dDsSwW");

            translate_escape(in, true, out);
            if (is_class)
                translate_hyphen(in, out);
        } else if (!is_first && cursor_take(in, ']')) {
            buf_put_byte(out, ']');
            return;
        } else {
            /* Lest PCRE2 see a collating element. */
            if (is_one_of(*in->at, "[]:.="))
                buf_put_byte(out, '\\');
            buf_put_byte(out, *in->at++);
        }
    }
}

static void translate(struct slice text, struct buf *out)
{
    buf_put_text(out, "(*LF)^(?:");
    for (struct cursor in = cursor_of(text); !cursor_done(&in);) {
        if (cursor_take(&in, '\\'))
            translate_escape(&in, false, out);
        else if (cursor_take(&in, '['))
            translate_class(&in, out);
        else if (cursor_take(&in, '$')) /* Before a newline only under (?m), even a last one. */
            buf_put_text(out, "(?:\\z|(?=\\n^))");
        else if (cursor_take_text(&in, "{,"))
            buf_put_text(out, "\\{,");
        else
            buf_put_byte(out, *in.at++);
    }
    buf_put_text(out, ")\\z");
}

static varve_status refuse(const struct matcher *matcher, int code, varve_error *err)
{
    PCRE2_UCHAR message[MESSAGE_SIZE];

    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED)
        return error_no_memory(err);
    pcre2_get_error_message(code, message, sizeof message);
    return error_set(err, VARVE_INVALID, "the regular expression for '%.*s': %s",
                     SLICE_ARGS(matcher->label), (const char *)message);
}

static varve_status compile(struct matcher *matcher, struct slice text, bool dot_takes_newline,
                            varve_error *err)
{
    const uint32_t options = PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | PCRE2_ALT_CIRCUMFLEX |
                             PCRE2_DUPNAMES | PCRE2_NO_AUTO_POSSESS |
                             (dot_takes_newline ? PCRE2_DOTALL : 0);
    struct buf source = {0};
    struct pattern *pattern;
    PCRE2_SIZE offset;
    int code = PCRE2_ERROR_NOMEMORY;

    TRY(MEM_NEW(pattern, 1, err));
    matcher->pattern = pattern;
    translate(text, &source);
    if (!source.failed)
        pattern->code = pcre2_compile(source.data, source.length, options, &code, &offset, NULL);
    buf_reset(&source);
    if (!pattern->code)
        return refuse(matcher, code, err);
    pattern->match = pcre2_match_data_create(1, NULL);
    pattern->limits = pcre2_match_context_create(NULL);
    if (!pattern->match || !pattern->limits)
        return error_no_memory(err);
    pcre2_set_depth_limit(pattern->limits, MOST_DEPTH);
    return VARVE_OK;
}

varve_status matcher_init(struct matcher *out, int type, struct slice label, struct slice value,
                          bool dot_takes_newline, varve_error *err)
{
    bool is_list;
    uint32_t id;

    *out = (struct matcher){label, type == MATCH_NOT_EQUAL || type == MATCH_NOT_PATTERN};
    if (type < MATCH_EQUAL || type > MATCH_NOT_PATTERN)
        return error_set(err, VARVE_INVALID, "there is no matcher of type %d", type);
    if (!utf8_is_valid(value))
        return error_set(err, VARVE_INVALID, "the matcher for '%.*s' is not UTF-8",
                         SLICE_ARGS(label));
    if (type < MATCH_PATTERN)
        return intern_add(&out->values, value, &id, err);
    TRY(read_list(value, &out->values, &is_list, err));
    return is_list ? VARVE_OK : compile(out, value, dot_takes_newline, err);
}

void matcher_reset(struct matcher *matcher)
{
    if (matcher->pattern) {
        pcre2_code_free(matcher->pattern->code);
        pcre2_match_data_free(matcher->pattern->match);
        pcre2_match_context_free(matcher->pattern->limits);
    }
    mem_free(matcher->pattern);
    intern_reset(&matcher->values);
    *matcher = (struct matcher){0};
}

varve_status matcher_test(struct matcher *matcher, struct slice value, bool *out, varve_error *err)
{
    struct pattern *pattern = matcher->pattern;

    if (!pattern) {
        *out = intern_find(&matcher->values, value, NULL) != matcher->is_negated;
        return VARVE_OK;
    }

    const int result = pcre2_dfa_match(pattern->code, value.length ? value.data : (PCRE2_SPTR) "",
                                       value.length, 0, PCRE2_DFA_SHORTEST, pattern->match,
                                       pattern->limits, pattern->workspace, WORKSPACE_INTS);
    *out = (result >= 0) != matcher->is_negated;
    return result >= 0 || result == PCRE2_ERROR_NOMATCH ? VARVE_OK : refuse(matcher, result, err);
}

#include "text/scalar.h"

#include <math.h>

#include "base/number_text.h"
#include "text/infer/spelling.h"
#include "text/time/choice.h"

#define UUID_BYTES 16

static const char *read_boolean(const struct scalar_reader *reader, const struct cell *cell,
                                void *out)
{
    static const char *const words[] = {"false", "true", "0", "1", "f", "t", "no", "yes"};
    const struct slice text = ascii_trim(cell_text(cell));

    (void)reader;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (ascii_is_word(text, words[i])) {
            *(uint8_t *)out = i % 2;
            return NULL;
        }
    }
    return "is not true or false";
}

static char decimal_mark(const struct scalar_reader *reader, const struct cell *cell)
{
    return cell->kind == CELL_BARE && reader->reading->decimal_mark == ',' ? ',' : '.';
}

/* Only text from CSV may have thousands separators. */
static struct slice plain_number(const struct scalar_reader *reader, const struct cell *cell,
                                 char storage[PLAIN_NUMBER_SIZE])
{
    const struct slice text = ascii_trim(cell_text(cell));

    if (cell->kind != CELL_BARE && memchr(text.data, ',', text.length))
        return slice_of(storage, 0);
    return spelling_plain_number(text, decimal_mark(reader, cell), storage);
}

static const char *read_long(const struct scalar_reader *reader, const struct cell *cell, void *out)
{
    char storage[PLAIN_NUMBER_SIZE];
    int128 wide;

    if (reader->reading->is_key && !spelling_is_plain_integer(cell_text(cell)))
        return "is not a plain integer, and could be taken for another; a key with such "
               "values needs a text column";
    if (int64_parse(cell_text(cell), out))
        return NULL;

    const struct slice plain = plain_number(reader, cell, storage);
    if (!plain.length)
        return "is not a number";
    if (!decimal_parse(plain, DECIMAL_MAX_DIGITS, 0, &wide))
        return "is not a whole number, which the column needs";
    *(int64_t *)out = (int64_t)wide;
    return *(int64_t *)out == wide ? NULL : "does not fit a 64-bit integer";
}

static const char *read_int(const struct scalar_reader *reader, const struct cell *cell, void *out)
{
    int64_t wide = 0;
    const char *fault = read_long(reader, cell, &wide);

    *(int32_t *)out = (int32_t)wide;
    return fault || *(int32_t *)out == wide ? fault : "does not fit a 32-bit integer";
}

/* A fraction is taken as the nearest binary one, but an integer is a count or an id. */
static const char *check_integer_kept(const struct cell *cell, struct slice plain, double value)
{
    int128 integer;

    if (cell->kind == CELL_REAL || memchr(plain.data, '.', plain.length) ||
        memchr(plain.data, 'e', plain.length) || memchr(plain.data, 'E', plain.length) ||
        !decimal_parse(plain, DECIMAL_MAX_DIGITS, 0, &integer) || (int128)value == integer)
        return NULL;
    return "is an integer with more digits than the floating-point column keeps";
}

/* The text to give a float parser: NaN, the infinities and very long numbers go as they are. */
static struct slice real_text(const struct scalar_reader *reader, const struct cell *cell,
                              char storage[PLAIN_NUMBER_SIZE])
{
    const struct slice plain = plain_number(reader, cell, storage);

    if (plain.length ||
        (decimal_mark(reader, cell) == ',' && memchr(cell->data, '.', cell->length)))
        return plain;
    return ascii_trim(cell_text(cell));
}

static const char *read_double(const struct scalar_reader *reader, const struct cell *cell,
                               void *out)
{
    char storage[PLAIN_NUMBER_SIZE];
    struct slice text = cell_text(cell);
    double *value = out;

    if (decimal_mark(reader, cell) == ',' || !double_parse(text, value)) {
        text = real_text(reader, cell, storage);
        if (!double_parse(text, value))
            return "is not a number that a double can hold";
    }
    return fabs(*value) < 0x1p53 ? NULL : check_integer_kept(cell, text, *value);
}

static const char *read_float(const struct scalar_reader *reader, const struct cell *cell,
                              void *out)
{
    char storage[PLAIN_NUMBER_SIZE];
    const struct slice text = real_text(reader, cell, storage);
    float *value = out;

    if (!float_parse(text, value))
        return "is not a number that a float can hold";
    return fabsf(*value) < 0x1p24F ? NULL : check_integer_kept(cell, text, (double)*value);
}

static const char *read_decimal(const struct scalar_reader *reader, const struct cell *cell,
                                void *out)
{
    const struct type *type = &reader->reading->field->type;
    char storage[PLAIN_NUMBER_SIZE];
    const struct slice plain = plain_number(reader, cell, storage);

    if (!plain.length)
        return "is not a number";
    if (!decimal_parse(plain, type->precision, type->scale, out))
        return "has more digits than the decimal column keeps";
    return NULL;
}

/* 0 unless the text is a number, and a likely time. */
static int64_t unit_by_size(struct slice text)
{
    struct cursor in = cursor_of(text);
    uint64_t whole;

    if (!uint64_parse(cursor_take_digits(&in), &whole))
        return 0;

    const struct epoch_unit *unit = time_likely_unit(whole);
    return unit && !memchr(text.data, 'e', text.length) && !memchr(text.data, 'E', text.length)
               ? unit->ns
               : 0;
}

static const char *read_parts(const struct scalar_reader *reader, const struct cell *cell,
                              struct timestamp_parts *parts)
{
    const struct reading *reading = reader->reading;
    const struct slice text = ascii_trim(cell_text(cell));
    const bool by_size = reading->epoch_unit_ns == EPOCH_UNIT_BY_SIZE;
    const int64_t unit_ns = by_size ? unit_by_size(text) : reading->epoch_unit_ns;
    char storage[PLAIN_NUMBER_SIZE];
    struct period period;

    if (reading->time_pattern && moment_parse_pattern(text, reading->time_pattern, parts))
        return NULL;
    if (unit_ns && text.length > 4 && text.length <= strlen("1.70407E+12") &&
        memcmp(text.data + text.length - 4, "E+", 2) == 0)
        return "is a count that a spreadsheet has rounded; export the column with all its digits";
    if (unit_ns &&
        ((decimal_mark(reader, cell) == '.' && moment_parse_epoch(text, unit_ns, parts)) ||
         moment_parse_epoch(plain_number(reader, cell, storage), unit_ns, parts)))
        return NULL;
    if (by_size && cell->kind == CELL_LITERAL)
        return "is not a likely count since 1970; give --time-unit";

    const bool may_be_period = moment_split_period(text, &period);
    if (may_be_period && period.is_certain && !reading->has_periods)
        return "ends in an offset that no zone has; if it is a period, write its start alone";

    const enum moment_form form = moment_parse(
        may_be_period && reading->has_periods ? period.start : text, reading->day_order, parts);
    if (reading->time_pattern && form != MOMENT_PLAIN)
        return "does not match the time format";
    if (!form)
        return "is not a date or time that can be read; --time-format describes other forms";
    if (form == MOMENT_DAY_FIRST && reading->day_order == ORDER_MONTH_FIRST)
        return "has the day first, but the column has the month first";
    if (form == MOMENT_MONTH_FIRST && reading->day_order == ORDER_DAY_FIRST)
        return "has the month first, but the column has the day first";
    if (form == MOMENT_EITHER && !reading->day_order)
        return "may have the day or the month first; give --time-format dmy or mdy";
    return NULL;
}

static const char *to_us(const struct scalar_reader *reader, struct timestamp_parts *parts,
                         int64_t *us)
{
    if (parts->nanos % NS_PER_US) {
        if (!reader->options->truncate_times)
            return "has digits finer than the microseconds that the column keeps; "
                   "--truncate-times drops them";
        parts->nanos -= parts->nanos % (int32_t)NS_PER_US;
    }
    return timestamp_parts_to_us(parts, us) ? NULL : "is too far from 1970; check --time-unit";
}

/* A time that the clocks showed twice is left as the first, if its row can tell more. */
static const char *to_utc(const struct scalar_reader *reader, struct timestamp_parts *parts)
{
    const struct text_options *options = reader->options;
    const enum wall_time wall = zone_to_utc(options->zone, &parts->seconds);
    const bool is_repeated = wall == WALL_TIME_REPEATED;

    /* A day starts when it first does, whatever the clocks do at midnight. */
    if (wall == WALL_TIME_PLAIN || !parts->has_time)
        return NULL;
    if (is_repeated && reader->reading->is_placed_by_rows) {
        reader->counts->repeated++;
        return NULL;
    }
    if (is_repeated && !options->clock_change)
        return "is a time that the clocks showed twice; write its offset, or import it with "
               "--clock-change before or after";
    if (!options->clock_change && options->has_dedup &&
        (reader->reading->is_time_column || reader->reading->is_key))
        return "is a time that the clocks skipped, and could replace another row; if the source "
               "keeps no summer time give its offset as --timezone, or else --clock-change before";
    if (options->clock_change == CLOCK_CHANGE_AFTER) {
        parts->seconds += zone_nearest_change(options->zone, parts->seconds).seconds_back;
        reader->counts->later += is_repeated;
    }
    ++*(is_repeated ? &reader->counts->repeated : &reader->counts->skipped);
    return NULL;
}

static const char *read_timestamp(const struct scalar_reader *reader, const struct cell *cell,
                                  void *out)
{
    const enum type_kind kind = reader->reading->field->type.kind;
    struct timestamp_parts parts;
    const char *fault = read_parts(reader, cell, &parts);
    const struct zone *zone = reader->reading->is_utc ? NULL : reader->options->zone;
    const bool is_wall =
        reader->options->keeps_wall_clock && !type_is_zoned(&reader->reading->field->type);

    if (!fault && zone && !parts.has_offset && !is_wall)
        fault = to_utc(reader, &parts);
    if (fault)
        return fault;
    if (zone && parts.has_offset && is_wall)
        parts.seconds += zone_offset(zone, parts.seconds);
    if (kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ)
        return to_us(reader, &parts, out);
    return timestamp_parts_to_ns(&parts, out) ? NULL : "is too far from 1970 for nanoseconds";
}

static const char *read_date(const struct scalar_reader *reader, const struct cell *cell, void *out)
{
    struct timestamp_parts parts;
    const char *fault = read_parts(reader, cell, &parts);

    if (fault)
        return fault;
    if (parts.nanos || parts.seconds % SECONDS_PER_DAY)
        return "has a time of day, which the date column does not keep";
    *(int32_t *)out = (int32_t)(parts.seconds / SECONDS_PER_DAY);
    return *(int32_t *)out == parts.seconds / SECONDS_PER_DAY ? NULL : "is too far from 1970";
}

static const char *read_time(const struct scalar_reader *reader, const struct cell *cell, void *out)
{
    struct timestamp_parts parts;

    if (!moment_parse_clock(ascii_trim(cell_text(cell)), &parts) ||
        parts.seconds == SECONDS_PER_DAY)
        return "is not a time of day";
    return to_us(reader, &parts, out);
}

static const char *read_uuid(const struct scalar_reader *reader, const struct cell *cell, void *out)
{
    struct cursor in = cursor_of(ascii_trim(cell_text(cell)));
    uint8_t *bytes = out;

    (void)reader;
    for (size_t i = 0; i < 2 * UUID_BYTES; i++) {
        cursor_take(&in, '-');

        const int digit = ascii_hex_value(cursor_peek(&in));
        if (digit < 0)
            return "is not a UUID";
        bytes[i / 2] = (uint8_t)(i % 2 ? bytes[i / 2] | digit : digit << 4);
        in.at++;
    }
    return cursor_done(&in) ? NULL : "is not a UUID";
}

/* Only CSV and JSON strings have the spelling; a whole message is its own bytes. */
static bool spells_bytes(const struct cell *cell)
{
    return (cell->kind == CELL_BARE || cell->kind == CELL_QUOTED) &&
           memmem(cell->data, cell->length, "\\x", 2);
}

/* As in \x00\xff, where \x00ff has one mark for all. */
static bool marks_each_byte(const struct cell *cell)
{
    return spells_bytes(cell) && cell->length > 4 && cell_text(cell).data[4] == '\\';
}

bool scalar_decode_bytes(const struct cell *cell, uint8_t *out, size_t *length)
{
    const struct slice text = cell_text(cell);

    *length = text.length;
    if (!spells_bytes(cell)) {
        memcpy(out, text.data, text.length);
        return true;
    }

    struct cursor in = cursor_of(text);
    *length = 0;
    if (!cursor_take(&in, '\\') || !cursor_take(&in, 'x'))
        return false;

    const bool marks_each = marks_each_byte(cell);
    while (!cursor_done(&in)) {
        if (marks_each && *length && !(cursor_take(&in, '\\') && cursor_take(&in, 'x')))
            return false;

        const int high = in.end - in.at < 2 ? -1 : ascii_hex_value(in.at[0]);
        const int low = high < 0 ? -1 : ascii_hex_value(in.at[1]);

        if (low < 0)
            return false;
        out[(*length)++] = (uint8_t)(high << 4 | low);
        in.at += 2;
    }
    return true;
}

static const char *read_fixed(const struct scalar_reader *reader, const struct cell *cell,
                              void *out)
{
    const size_t wanted = reader->reading->field->type.length;
    size_t length;

    if (cell->length != (marks_each_byte(cell) ? 4 * wanted
                         : spells_bytes(cell)  ? 2 * wanted + 2
                                               : wanted))
        return "does not have the length of the fixed column";
    return scalar_decode_bytes(cell, out, &length) ? NULL : SCALAR_BAD_BYTES;
}

scalar_fn scalar_function(const struct type *type)
{
    static const scalar_fn functions[] = {
        [TYPE_BOOLEAN] = read_boolean,
        [TYPE_INT] = read_int,
        [TYPE_LONG] = read_long,
        [TYPE_FLOAT] = read_float,
        [TYPE_DOUBLE] = read_double,
        [TYPE_DECIMAL] = read_decimal,
        [TYPE_DATE] = read_date,
        [TYPE_TIME] = read_time,
        [TYPE_TIMESTAMP] = read_timestamp,
        [TYPE_TIMESTAMPTZ] = read_timestamp,
        [TYPE_TIMESTAMP_NS] = read_timestamp,
        [TYPE_TIMESTAMPTZ_NS] = read_timestamp,
        [TYPE_UUID] = read_uuid,
        [TYPE_FIXED] = read_fixed,
    };

    return functions[type->kind];
}

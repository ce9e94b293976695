#include "text/options.h"

#include "base/mem.h"

static varve_status read_time_unit(const char *text, struct text_options *out, varve_error *err)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {{"s", 1000000000}, {"ms", 1000000}, {"us", 1000}, {"\xC2\xB5s", 1000}, {"ns", 1}};

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (ascii_is_word(slice_of_text(text), units[i].name)) {
            out->epoch_unit_ns = units[i].ns;
            return VARVE_OK;
        }
    }
    return error_set(err, VARVE_INVALID, "--time-unit must be s, ms, us or ns, not '%s'", text);
}

static varve_status read_time_format(const char *text, struct text_options *out, varve_error *err)
{
    if (ascii_is_word(slice_of_text(text), "dmy")) {
        out->day_order = ORDER_DAY_FIRST;
    } else if (ascii_is_word(slice_of_text(text), "mdy")) {
        out->day_order = ORDER_MONTH_FIRST;
    } else {
        TRY(moment_check_pattern(text, &out->day_order, err));
        out->time_pattern = text;
    }
    return VARVE_OK;
}

varve_status text_options_set_times(struct text_options *options, struct arena *arena,
                                    const char *unit, const char *format, const char *zone,
                                    varve_error *err)
{
    if (unit)
        TRY(read_time_unit(unit, options, err));
    if (format)
        TRY(read_time_format(format, options, err));
    return zone ? zone_load(arena, zone, &options->zone, err) : VARVE_OK;
}

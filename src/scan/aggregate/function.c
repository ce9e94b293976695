#include "scan/aggregate/function.h"

#include <strings.h>

#include "base/mem.h"
#include "base/suggest.h"

static const struct aggregate_function *const FUNCTIONS[] = {
    &FUNCTION_COUNT, &FUNCTION_SUM,  &FUNCTION_AVG,       &FUNCTION_MIN,      &FUNCTION_MAX,
    &FUNCTION_FIRST, &FUNCTION_LAST, &FUNCTION_FIRST_ROW, &FUNCTION_LAST_ROW, &FUNCTION_VALUE_AT,
};

varve_status aggregate_call_bind(struct aggregate_call *call, const char *function_name,
                                 varve_error *err)
{
    struct suggestion nearest = {.typed = function_name};

    for (size_t i = 0; i < COUNT_OF(FUNCTIONS) + MEASURE_COUNT && !call->function; i++) {
        const struct aggregate_function *function =
            i < MEASURE_COUNT ? &FUNCTION_MEASURES[i] : FUNCTIONS[i - MEASURE_COUNT];

        suggest_consider(&nearest, function->name);
        if (strcasecmp(function->name, function_name) == 0)
            call->function = function;
    }
    if (!call->function) {
        return error_set(err, VARVE_UNSUPPORTED, "the scan has no aggregate function '%s'%s",
                         function_name, suggest_hint(&nearest));
    }
    if (!call->time && call->function->needs_time)
        return error_set(err, VARVE_UNSUPPORTED, "%s needs a time column", function_name);

    const struct measure *measure = measure_find(function_name);
    if (!call->input && measure && !measure_takes_values(measure))
        call->input = call->time;
    if (!call->input && call->function != &FUNCTION_COUNT)
        return error_set(err, VARVE_INVALID, "%s needs a column", function_name);
    if (call->argument && !measure && call->function != &FUNCTION_VALUE_AT)
        return error_set(err, VARVE_INVALID, "%s takes no argument", function_name);
    return call->function->bind(call, err);
}

varve_status aggregate_call_refuse(const struct aggregate_call *call, varve_error *err)
{
    char type[TYPE_TEXT_SIZE];

    return error_set(err, VARVE_UNSUPPORTED, "the scan cannot compute %s of '%s', which is %s",
                     call->function->name, call->input->name, type_text(&call->input->type, type));
}

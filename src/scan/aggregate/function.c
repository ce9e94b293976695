#include "scan/aggregate/function.h"

#include <strings.h>

#include "base/mem.h"
#include "base/suggest.h"

static const struct {
    const struct aggregate_function *first;
    size_t count;
} FUNCTIONS[] = {
    {FUNCTION_MEASURES, MEASURE_COUNT},
    {FUNCTION_MOMENTS, COUNT_OF(FUNCTION_MOMENTS)},
    {&FUNCTION_COUNT, 1},
    {&FUNCTION_SUM, 1},
    {&FUNCTION_AVG, 1},
    {&FUNCTION_MIN, 1},
    {&FUNCTION_MAX, 1},
    {&FUNCTION_FIRST, 1},
    {&FUNCTION_LAST, 1},
    {&FUNCTION_FIRST_ROW, 1},
    {&FUNCTION_LAST_ROW, 1},
    {&FUNCTION_VALUE_AT, 1},
    {&FUNCTION_ARG_MIN, 1},
    {&FUNCTION_ARG_MAX, 1},
    {&FUNCTION_MEDIAN, 1},
    {&FUNCTION_QUANTILE_CONT, 1},
    {&FUNCTION_QUANTILE_DISC, 1},
    {&FUNCTION_APPROX_QUANTILE, 1},
    {&FUNCTION_SKETCH, 1},
};

varve_status aggregate_function_find(const char *name, const struct aggregate_function **out,
                                     varve_error *err)
{
    static const char *const synonyms[][2] = {
        {"stddev", "stddev_samp"},
        {"variance", "var_samp"},
        {"bool_and", "min"},
        {"bool_or", "max"},
    };
    struct suggestion nearest = {.typed = name};

    for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
        suggest_consider(&nearest, synonyms[i][0]);
        if (strcasecmp(synonyms[i][0], name) == 0)
            name = synonyms[i][1];
    }
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++) {
        for (size_t j = 0; j < FUNCTIONS[i].count; j++) {
            *out = &FUNCTIONS[i].first[j];
            if (strcasecmp((*out)->name, name) == 0)
                return VARVE_OK;
            suggest_consider(&nearest, (*out)->name);
        }
    }
    *out = NULL;
    return error_set(err, VARVE_UNSUPPORTED, "the scan has no aggregate function '%s'%s", name,
                     suggest_hint(&nearest));
}

bool aggregate_calls_share_inputs(const struct aggregate_call *a, const struct aggregate_call *b)
{
    return (a->input && b->input ? a->input->id == b->input->id : a->input == b->input) &&
           expression_equal(a->computed, b->computed) && expression_equal(a->second, b->second);
}

varve_status aggregate_call_bind(struct aggregate_call *call, const char *function_name,
                                 varve_error *err)
{
    if (!call->function)
        TRY(aggregate_function_find(function_name, &call->function, err));
    if (!call->time && call->function->needs_time)
        return error_set(err, VARVE_UNSUPPORTED, "%s needs a time column", function_name);

    const struct measure *measure = measure_find(function_name);
    if (!call->input && measure && !measure_takes_values(measure))
        call->input = call->time;
    if (!call->input && call->function != &FUNCTION_COUNT)
        return error_set(err, VARVE_INVALID, "%s needs a column", function_name);
    if (call->argument && !measure && !call->function->takes_argument)
        return error_set(err, VARVE_INVALID, "%s takes no argument", function_name);
    if (!call->second == call->function->takes_second) {
        return error_set(err, VARVE_INVALID, "%s takes %s", function_name,
                         call->second ? "one column" : "two columns");
    }
    if ((call->function->takes_doubles && call->input->type.kind != TYPE_DOUBLE) ||
        (strncasecmp(function_name, "bool_", strlen("bool_")) == 0 &&
         call->input->type.kind != TYPE_BOOLEAN))
        return aggregate_call_refuse(call, err);
    return call->function->bind(call, err);
}

varve_status aggregate_call_refuse(const struct aggregate_call *call, varve_error *err)
{
    char type[TYPE_TEXT_SIZE];

    return error_set(err, VARVE_UNSUPPORTED, "the scan cannot compute %s of '%s', which is %s",
                     call->function->name, call->input->name, type_text(&call->input->type, type));
}

/* Binding the calls of the public API, whose inputs are text. */
#include "scan/aggregate/aggregate.h"

#include <strings.h>

varve_status aggregate_bind_input(struct arena *arena, const struct view *view, const char *text,
                                  const struct field **field, const struct expression **computed,
                                  varve_error *err)
{
    *computed = NULL;
    if (!text || !strpbrk(text, " \"$'%&(*+-/:<=>|") || type_find_name(view->schema, text) >= 0)
        return view_find_column(view, text, field, err);
    TRY(expression_parse(arena, text, view->schema, computed, err));
    *field = &(*computed)->field;
    if ((*computed)->op != EXPRESSION_COLUMN)
        return VARVE_OK;
    *computed = NULL;
    return view_find_column(view, (*field)->name, field, err);
}

static varve_status bind_expression(struct arena *arena, const struct view *view, const char *text,
                                    const struct expression **out, varve_error *err)
{
    const struct field *field;

    TRY(aggregate_bind_input(arena, view, text, &field, out, err));
    return *out ? VARVE_OK : expression_column(arena, field, out, err);
}

/* Makes `expression` the call's input. It keeps the name of the old one, for messages. */
static varve_status replace_input(struct arena *arena, struct aggregate_call *call,
                                  const struct expression *expression, varve_error *err)
{
    struct expression *named = arena_copy(arena, expression, sizeof *expression);

    if (!named)
        return error_no_memory(err);
    named->field.name = call->input ? call->input->name : "*";
    call->computed = named;
    call->input = &named->field;
    return VARVE_OK;
}

/* That of count(*) is any value. */
static varve_status input_of(struct arena *arena, const struct aggregate_call *call,
                             const struct expression **out, varve_error *err)
{
    *out = call->computed;
    if (!call->input)
        return expression_constant(arena, type_primitive(TYPE_BOOLEAN),
                                   (struct value){.integer = 1}, out, err);
    return *out ? VARVE_OK : expression_column(arena, call->input, out, err);
}

/* Rows that fail the condition get a null, which the function skips. */
static varve_status add_filter(struct arena *arena, const struct view *view, const char *text,
                               struct aggregate_call *call, varve_error *err)
{
    const struct measure *measure = measure_find(call->function->name);
    const struct expression *choice[3];

    if (call->function == &FUNCTION_FIRST_ROW || call->function == &FUNCTION_LAST_ROW ||
        (measure && !measure_takes_values(measure)))
        return error_set(err, VARVE_UNSUPPORTED, "%s takes no filter", call->function->name);
    TRY(bind_expression(arena, view, text, &choice[0], err));
    if (choice[0]->field.type.kind != TYPE_BOOLEAN)
        return error_set(err, VARVE_INVALID, "'%.80s' is not a condition", text);
    TRY(input_of(arena, call, &choice[1], err));
    TRY(expression_constant(arena, NULL, VALUE_NULL, &choice[2], err));
    TRY(expression_call(arena, slice_of_text("if"), choice, COUNT_OF(choice), choice, err));
    return replace_input(arena, call, choice[0], err);
}

static varve_status cast_to_doubles(struct arena *arena, struct aggregate_call *call,
                                    varve_error *err)
{
    const struct type *real = type_primitive(TYPE_DOUBLE);
    const struct expression *input;

    if (call->second)
        TRY(expression_cast(arena, call->second, real, &call->second, err));
    if (!call->input || !type_is_number(&call->input->type) ||
        call->input->type.kind == TYPE_DOUBLE)
        return VARVE_OK;
    TRY(input_of(arena, call, &input, err));
    TRY(expression_cast(arena, input, real, &input, err));
    return replace_input(arena, call, input, err);
}

static varve_status bind_inputs(struct arena *arena, const struct view *view,
                                const varve_aggregate *given, struct aggregate_call *call,
                                varve_error *err)
{
    const bool counts_true = strcasecmp(given->function, "count_if") == 0;

    TRY(aggregate_function_find(counts_true ? "count" : given->function, &call->function, err));
    if (counts_true)
        TRY(add_filter(arena, view, given->column, call, err));
    else if (given->column)
        TRY(aggregate_bind_input(arena, view, given->column, &call->input, &call->computed, err));
    if (given->second)
        TRY(bind_expression(arena, view, given->second, &call->second, err));
    if (call->function->takes_doubles)
        TRY(cast_to_doubles(arena, call, err));
    return given->filter ? add_filter(arena, view, given->filter, call, err) : VARVE_OK;
}

varve_status aggregate_call_from_public(struct arena *arena, const struct view *view,
                                        const varve_aggregate *given, struct aggregate_call *call,
                                        varve_error *err)
{
    *call = (struct aggregate_call){.time = view->time};
    if (!given->function)
        return error_set(err, VARVE_INVALID, "an aggregate lacks its function");
    TRY(bind_inputs(arena, view, given, call, err));

    if (given->name || !given->column)
        call->name = arena_strdup(arena, given->name ? given->name : given->function);
    else
        call->name = arena_format(arena, "%s_%s", given->function, given->column);
    call->argument = given->argument ? arena_strdup(arena, given->argument) : NULL;
    if (!call->name || (given->argument && !call->argument))
        return error_no_memory(err);
    return aggregate_call_bind(call, given->function, err);
}

#include "scan/aggregate/partials.h"

static struct type member_type(const struct aggregate_call *call, enum member_kind kind)
{
    switch (kind) {
    case MEMBER_FLAG:
        return *type_primitive(TYPE_BOOLEAN);
    case MEMBER_COUNT:
        return *type_primitive(TYPE_LONG);
    case MEMBER_REAL:
        return *type_primitive(TYPE_DOUBLE);
    case MEMBER_TIME:
        return call->time->type;
    default:
        return call->input->type;
    }
}

varve_status partials_ask_state(struct arena *arena, struct aggregate_call *call, varve_error *err)
{
    const struct aggregate_function *function = call->function;
    struct type *type;

    if (function->member_count == 0) {
        return error_set(err, VARVE_UNSUPPORTED, "%s has no state that can be stored and merged",
                         function->name);
    }
    TRY(ARENA_NEW(arena, type, 1, err));
    TRY(ARENA_NEW(arena, type->fields, function->member_count, err));
    type->kind = TYPE_STRUCT;
    type->field_count = function->member_count;
    for (size_t i = 0; i < function->member_count; i++) {
        type->fields[i] = (struct field){
            .id = FIELD_ID_NONE,
            .required = function->members[i].kind != MEMBER_VALUE,
            .name = function->members[i].name,
            .type = member_type(call, function->members[i].kind),
        };
    }
    call->state_type = type;
    return VARVE_OK;
}

varve_status partials_list(struct arena *arena, const struct aggregate_call *call,
                           struct aggregate_call out[MAX_PARTIALS], size_t *count, varve_error *err)
{
    const struct aggregate_function *function = call->function;

    if (!function->absorb) {
        *count = 1;
        out[0] = *call;
        out[0].name = NULL;
        out[0].function = function->stored_as ? function->stored_as : function;
        return partials_ask_state(arena, &out[0], err);
    }
    for (*count = 0; *count < MAX_PARTIALS && function->partials[*count]; ++*count) {
        struct aggregate_call *partial = &out[*count];

        *partial = (struct aggregate_call){
            .function = function->partials[*count],
            .input = call->input,
            .time = call->time,
            .computed = call->computed,
        };
        TRY(partial->function->bind(partial, err));
    }
    return VARVE_OK;
}

static bool is_same_call(const struct aggregate_call *a, const struct aggregate_call *b)
{
    const bool same_argument = a->argument && b->argument ? strcmp(a->argument, b->argument) == 0
                                                          : a->argument == b->argument;

    return aggregate_calls_share_inputs(a, b) && same_argument && a->function == b->function &&
           !a->state_type == !b->state_type;
}

size_t partials_find(const struct aggregate_call *calls, size_t count,
                     const struct aggregate_call *wanted)
{
    size_t i = 0;

    while (i < count && !is_same_call(&calls[i], wanted))
        i++;
    return i;
}

varve_status partials_give_state(const struct aggregate_call *call, const void *state,
                                 struct vector *out, varve_error *err)
{
    for (size_t i = 0; i < call->function->member_count; i++) {
        const struct state_member *member = &call->function->members[i];
        const void *at = (const uint8_t *)state + member->offset;
        struct vector *child = &out->children[i];

        if (member->kind == MEMBER_VALUE)
            TRY(vector_append_value(child, at, 1, err));
        else
            TRY(result_append(child, at, type_width(child->type), err));
    }
    out->length++;
    return VARVE_OK;
}

static void load_state(const struct aggregate_function *function, const struct vector *states,
                       size_t row, uint8_t *state)
{
    for (size_t i = 0; i < function->member_count; i++) {
        const struct state_member *member = &function->members[i];
        const struct vector *child = &states->children[i];
        void *at = state + member->offset;

        if (member->kind == MEMBER_VALUE)
            *(struct value *)at = vector_get(child, row);
        else if (member->kind == MEMBER_FLAG)
            *(bool *)at = child->values.data[row];
        else
            memcpy(at, &VECTOR_DATA(int64_t, child)[row], sizeof(int64_t));
    }
}

void partials_absorb(const struct aggregate_call *call, void *state,
                     const struct aggregate_rows *partials, void *scratch)
{
    const struct aggregate_function *function = call->function;

    if (function->absorb) {
        function->absorb(call, state, partials);
        return;
    }
    memset(scratch, 0, call->state_size);
    for (size_t row = partials->start; row < partials->end; row++) {
        load_state(function, partials->values, row, scratch);
        function->merge(call, state, scratch);
    }
}

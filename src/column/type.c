#include "column/type.h"

#include <assert.h>

#include "base/mem.h"
#include "column/value.h"

size_t type_width(const struct type *type)
{
    switch (type->kind) {
    case TYPE_BOOLEAN:
        return 1;
    case TYPE_INT:
    case TYPE_FLOAT:
    case TYPE_DATE:
        return 4;
    case TYPE_LONG:
    case TYPE_DOUBLE:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        return 8;
    case TYPE_DECIMAL:
    case TYPE_UUID:
        return 16;
    case TYPE_FIXED:
        return (size_t)type->length;
    default:
        return 0;
    }
}

const struct type *type_primitive(enum type_kind kind)
{
    static const struct type types[] = {
        [TYPE_BOOLEAN] = {TYPE_BOOLEAN},
        [TYPE_INT] = {TYPE_INT},
        [TYPE_LONG] = {TYPE_LONG},
        [TYPE_FLOAT] = {TYPE_FLOAT},
        [TYPE_DOUBLE] = {TYPE_DOUBLE},
        [TYPE_DATE] = {TYPE_DATE},
        [TYPE_TIME] = {TYPE_TIME},
        [TYPE_TIMESTAMP] = {TYPE_TIMESTAMP},
        [TYPE_TIMESTAMPTZ] = {TYPE_TIMESTAMPTZ},
        [TYPE_TIMESTAMP_NS] = {TYPE_TIMESTAMP_NS},
        [TYPE_TIMESTAMPTZ_NS] = {TYPE_TIMESTAMPTZ_NS},
        [TYPE_UUID] = {TYPE_UUID},
        [TYPE_STRING] = {TYPE_STRING},
        [TYPE_BINARY] = {TYPE_BINARY},
    };

    assert(kind < COUNT_OF(types) && types[kind].kind == kind);
    return &types[kind];
}

bool type_equal(const struct type *a, const struct type *b)
{
    if (a == b)
        return true;
    if (a->kind != b->kind || a->field_count != b->field_count || a->flavor != b->flavor)
        return false;
    if (a->flavor)
        return a->edge_algorithm == b->edge_algorithm &&
               strcmp(a->crs ? a->crs : "", b->crs ? b->crs : "") == 0;
    if (a->kind == TYPE_DECIMAL)
        return a->precision == b->precision && a->scale == b->scale;
    if (a->kind == TYPE_FIXED)
        return a->length == b->length;
    for (size_t i = 0; i < a->field_count; i++) {
        if (a->kind == TYPE_STRUCT && strcmp(a->fields[i].name, b->fields[i].name) != 0)
            return false;
        if (!type_equal(&a->fields[i].type, &b->fields[i].type))
            return false;
    }
    return true;
}

bool type_widens_to(const struct type *from, const struct type *to)
{
    if (from->flavor || to->flavor)
        return from->flavor == FLAVOR_UNKNOWN || type_equal(from, to);
    if (from->kind == TYPE_DECIMAL && to->kind == TYPE_DECIMAL)
        return from->scale == to->scale && from->precision <= to->precision;
    if (from->kind == TYPE_INT && to->kind == TYPE_LONG)
        return true;
    if (from->kind == TYPE_FLOAT && to->kind == TYPE_DOUBLE)
        return true;
    return !type_is_nested(from) && type_equal(from, to);
}

static varve_status keep_default(struct arena *arena, const struct type *type,
                                 const struct value **value, varve_error *err)
{
    struct value *copy;

    if (!*value)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, copy, 1, err));
    *copy = **value;
    *value = copy;
    return value_keep(arena, type, copy, err);
}

varve_status type_copy(struct arena *arena, const struct type *type, struct type *out,
                       varve_error *err)
{
    struct type copy = *type;

    copy.fields = NULL;
    copy.crs = type->crs ? arena_strdup(arena, type->crs) : NULL;
    if (type->crs && !copy.crs)
        return error_no_memory(err);
    if (type->field_count)
        TRY(ARENA_NEW(arena, copy.fields, type->field_count, err));
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *from = &type->fields[i];
        struct field *to = &copy.fields[i];
        *to = *from;
        to->name = from->name ? arena_strdup(arena, from->name) : NULL;
        to->doc = from->doc ? arena_strdup(arena, from->doc) : NULL;
        if ((from->name && !to->name) || (from->doc && !to->doc))
            return error_no_memory(err);
        TRY(type_copy(arena, &from->type, &to->type, err));
        TRY(keep_default(arena, &to->type, &to->initial_default, err));
        TRY(keep_default(arena, &to->type, &to->write_default, err));
    }
    *out = copy;
    return VARVE_OK;
}

int type_find_name(const struct type *parent, const char *name)
{
    for (size_t i = 0; i < parent->field_count; i++) {
        if (strcmp(parent->fields[i].name, name) == 0)
            return (int)i;
    }
    return -1;
}

int type_find_id(const struct type *parent, int32_t id)
{
    for (size_t i = 0; i < parent->field_count; i++) {
        if (parent->fields[i].id == id)
            return (int)i;
    }
    return -1;
}

const struct field *type_find_nested_id(const struct type *parent, int32_t id)
{
    for (size_t i = 0; i < parent->field_count; i++) {
        const struct field *field = &parent->fields[i];
        const struct field *found = field->id == id ? field : type_find_nested_id(&field->type, id);
        if (found)
            return found;
    }
    return NULL;
}

void type_assign_ids(struct type *type, int32_t *last_id)
{
    for (size_t i = 0; i < type->field_count; i++)
        type->fields[i].id = ++*last_id;
    for (size_t i = 0; i < type->field_count; i++)
        type_assign_ids(&type->fields[i].type, last_id);
}

#include "iceberg/catalog/name.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "iceberg/catalog/catalog.h"

/* Beyond ASCII, anything but controls, spaces and marks that cannot be seen. */
static bool may_be_in_name(uint32_t c)
{
    if (c < 0x80)
        return ascii_is_letter((uint8_t)c) || ascii_is_digit((uint8_t)c) || c == '_' || c == '-';
    return c > 0xA0 && c != 0xAD && c != 0x61C && c != 0x3000 && c != 0xFEFF &&
           (c < 0x2000 || c > 0x200F) && (c < 0x2028 || c > 0x202F) && (c < 0x205F || c > 0x206F);
}

bool table_name_part_is_valid(struct slice part)
{
    for (size_t i = 0, length; i < part.length; i += length) {
        uint32_t code_point;

        length = utf8_decode(slice_of(part.data + i, part.length - i), &code_point);
        if (!length || !may_be_in_name(code_point))
            return false;
    }
    return part.length && part.length <= NAME_PART_MAX_BYTES;
}

void table_name_part_mend(char *part, size_t length)
{
    for (size_t i = 0, bytes; i < length; i += bytes) {
        uint32_t code_point;

        bytes = MAX(utf8_decode(slice_of(part + i, length - i), &code_point), 1);
        if (!table_name_part_is_valid(slice_of(part + i, bytes)))
            memset(part + i, '_', bytes);
    }
}

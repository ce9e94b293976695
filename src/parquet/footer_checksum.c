#include "parquet/footer_checksum.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"

/* The digits and the bracket after them. */
#define ENDING_BYTES (CHECKSUM_DIGITS + 1)

static void compute(struct slice footer, size_t digits_at, char digits[CHECKSUM_DIGITS + 1])
{
    const size_t rest = digits_at + CHECKSUM_DIGITS;
    const uint64_t hash = XXH3_64bits_withSeed(footer.data + rest, footer.length - rest,
                                               hash_bytes(slice_of(footer.data, digits_at)));

    (void)snprintf(digits, CHECKSUM_DIGITS + 1, "%016" PRIx64, hash);
}

void footer_checksum_sign(uint8_t *footer, size_t length, size_t created_by_end)
{
    char digits[CHECKSUM_DIGITS + 1];

    compute(slice_of(footer, length), created_by_end - ENDING_BYTES, digits);
    memcpy(footer + created_by_end - ENDING_BYTES, digits, CHECKSUM_DIGITS);
}

bool footer_checksum_holds(struct slice footer, struct slice created_by)
{
    const size_t mark_bytes = strlen(CHECKSUM_MARK);
    char digits[CHECKSUM_DIGITS + 1];

    if (!slice_starts_with(created_by, slice_of_text("varve version ")) ||
        created_by.length < mark_bytes + ENDING_BYTES)
        return true;

    const uint8_t *stored = created_by.data + created_by.length - ENDING_BYTES;
    if (memcmp(stored - mark_bytes, CHECKSUM_MARK, mark_bytes) != 0)
        return true;
    compute(footer, (size_t)(stored - footer.data), digits);
    return memcmp(stored, digits, CHECKSUM_DIGITS) == 0;
}

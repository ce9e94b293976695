#include "base/percent.h"

#include "base/ascii.h"

size_t percent_encode_byte(uint8_t byte, const char *kept, char out[3])
{
    static const char hex[] = "0123456789ABCDEF";

    out[0] = (char)byte;
    if (ascii_is_letter(byte) || ascii_is_digit(byte) || (byte && strchr(kept, byte)))
        return 1;
    memcpy(out, (char[]){'%', hex[byte >> 4], hex[byte & 15]}, 3);
    return 3;
}

void percent_encode(struct buf *out, struct slice text, const char *kept)
{
    char piece[3];

    for (size_t i = 0; i < text.length; i++)
        buf_put(out, piece, percent_encode_byte(text.data[i], kept, piece));
}

bool percent_decode(const char *text, struct buf *out)
{
    for (; *text; text++) {
        int byte = (uint8_t)*text;

        if (byte == '%') {
            const int high = ascii_hex_value((uint8_t)text[1]);
            const int low = high < 0 ? -1 : ascii_hex_value((uint8_t)text[2]);

            if (low < 0 || (high == 0 && low == 0))
                return false;
            byte = high * 16 + low;
            text += 2;
        }
        buf_put_byte(out, (uint8_t)byte);
    }
    return true;
}

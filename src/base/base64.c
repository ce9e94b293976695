#include "base/base64.h"

char base64_digit(unsigned bits)
{
    return "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"[bits & 63];
}

int base64_value(uint8_t digit)
{
    if (digit >= 'A' && digit <= 'Z')
        return digit - 'A';
    if (digit >= 'a' && digit <= 'z')
        return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9')
        return digit - '0' + 52;
    if (digit == '+')
        return 62;
    return digit == '/' ? 63 : -1;
}

void base64_put(struct buf *out, struct slice bytes)
{
    for (size_t at = 0; at < bytes.length; at += 3) {
        const size_t left = bytes.length - at;
        char digits[4] = {'=', '=', '=', '='};
        unsigned group = 0;

        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < left ? bytes.data[at + i] : 0);
        for (size_t i = 0; i < 4 && i <= left; i++)
            digits[i] = base64_digit(group >> (18 - 6 * i));
        buf_put(out, digits, sizeof digits);
    }
}

bool base64_parse(struct slice text, uint8_t *out, size_t *length)
{
    unsigned pending = 0;
    unsigned pending_bits = 0;

    *length = 0;
    if (text.length % 4)
        return false;
    for (int i = 0; i < 2 && text.length && text.data[text.length - 1] == '='; i++)
        text.length--;
    for (size_t i = 0; i < text.length; i++) {
        const int value = base64_value(text.data[i]);

        if (value < 0)
            return false;
        pending = (pending & 0xFF) << 6 | (unsigned)value;
        pending_bits += 6;
        if (pending_bits >= 8) {
            pending_bits -= 8;
            out[(*length)++] = (uint8_t)(pending >> pending_bits);
        }
    }
    return true;
}

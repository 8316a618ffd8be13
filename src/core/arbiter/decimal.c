#include "arbiter/decimal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"

enum {
    MAX_EXPONENT = 1000000,
    ALWAYS_ROUND_TRIPS = 15,
    ENOUGH_FOR_ANY_DOUBLE = 17
};

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

static const char *read_sign(const char *text, const char *end, bool *negative) {
    *negative = text < end && *text == '-';
    return text + (text < end && (*text == '-' || *text == '+'));
}

static const char *read_digits(tw_decimal *decimal, const char *text, const char *end) {
    size_t count = decimal->digit_count;
    for (; text < end && is_digit(*text); text++) {
        decimal->digits[count] = *text;
        count += count != 0 || *text != '0';
    }
    decimal->digit_count = (uint16_t)count;
    return text;
}

static tw_status add_exponent(tw_decimal *decimal, const char *text, const char *end) {
    bool negative;
    int32_t exponent = 0;
    if (*text != 'e' && *text != 'E')
        return TW_NOT_A_NUMBER;
    text = read_sign(text + 1, end, &negative);
    do {
        if (text == end || !is_digit(*text))
            return TW_NOT_A_NUMBER;
        exponent = exponent * 10 + (*text - '0');
        if (exponent > MAX_EXPONENT)
            return TW_OUT_OF_RANGE;
    } while (++text < end);
    decimal->exponent += negative ? -exponent : exponent;
    return TW_OK;
}

tw_status tw_decimal_parse(tw_decimal *decimal, const char *text, size_t length) {
    if (length > TW_MAX_TEXT_LENGTH)
        return TW_TEXT_TOO_LONG;
    const char *end = text + length, *start = read_sign(text, end, &decimal->negative);
    decimal->digit_count = 0;
    decimal->exponent = 0;
    text = read_digits(decimal, start, end);
    bool has_whole_part = text != start;
    if (text < end && *text == '.') {
        start = text + 1;
        text = read_digits(decimal, start, end);
        decimal->exponent = (int32_t)(start - text);
    }
    if (!has_whole_part && decimal->exponent == 0)
        return TW_NOT_A_NUMBER;
    for (; decimal->digit_count && decimal->digits[decimal->digit_count - 1] == '0';
         decimal->digit_count--)
        decimal->exponent++;
    tw_status status = text == end ? TW_OK : add_exponent(decimal, text, end);
    if (decimal->digit_count == 0)
        decimal->exponent = 0;
    return status;
}

/* There must be at most 19 digits. */
static uint64_t mantissa(const tw_decimal *decimal) {
    uint64_t value = 0;
    for (size_t index = 0; index < decimal->digit_count; index++)
        value = value * 10 + (uint64_t)(decimal->digits[index] - '0');
    return value;
}

bool tw_decimal_to_integer(const tw_decimal *decimal, int64_t *integer) {
    if (decimal->exponent < 0 || decimal->digit_count + decimal->exponent > 19)
        return false;
    uint64_t magnitude = mantissa(decimal);
    for (int32_t power = 0; power < decimal->exponent; power++)
        magnitude *= 10;
    *integer = (int64_t)(decimal->negative ? -magnitude : magnitude);
    return magnitude <= (uint64_t)INT64_MAX + decimal->negative;
}

typedef struct spelling {
    uint64_t digits;
    int exponent;
} spelling;

/* The text has no decimal point, so the locale cannot change how it reads. */
static double nearest_double(spelling spelled) {
    char text[48];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", spelled.digits, spelled.exponent);
    return strtod(text, NULL);
}

/* The best spelling of the double in this many digits. That is the nearest, except that above a
 * power of two doubles lie further apart, so the next one up may read back where it does not. */
static spelling spell(double magnitude, int digit_count) {
    char text[48];
    spelling nearest = {0};
    snprintf(text, sizeof text, "%.*e", digit_count - 1, magnitude);
    const char *character = text;
    for (; *character != 'e'; character++)
        if (is_digit(*character))
            nearest.digits = nearest.digits * 10 + (uint64_t)(*character - '0');
    nearest.exponent = atoi(character + 1) - (digit_count - 1);
    nearest.digits += nearest_double(nearest) < magnitude;
    return nearest;
}

static bool is_shortest_spelling(const tw_decimal *decimal, double magnitude) {
    int digit_count = decimal->digit_count;
    if (magnitude == 0 || magnitude - magnitude != 0 ||
        (digit_count > 1 && nearest_double(spell(magnitude, digit_count - 1)) == magnitude))
        return false;
    spelling best = spell(magnitude, digit_count);
    return best.digits == mantissa(decimal) && best.exponent == decimal->exponent;
}

bool tw_decimal_to_double(const tw_decimal *decimal, double *real) {
    static const double exact_powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                          1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                          1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    double magnitude;
    if (decimal->digit_count > ENOUGH_FOR_ANY_DOUBLE)
        return false;
    if (decimal->digit_count <= ALWAYS_ROUND_TRIPS &&
        (uint32_t)-decimal->exponent < TW_COUNT_OF(exact_powers)) {
        /* Both operands are exact, so one division rounds correctly. */
        magnitude = (double)(int64_t)mantissa(decimal) / exact_powers[-decimal->exponent];
    } else {
        magnitude = nearest_double((spelling){mantissa(decimal), decimal->exponent});
        if (!is_shortest_spelling(decimal, magnitude))
            return false;
    }
    *real = decimal->negative ? -magnitude : magnitude;
    return true;
}

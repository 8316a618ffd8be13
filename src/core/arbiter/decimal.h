/* Decimal text, read exactly. */
#ifndef TW_ARBITER_DECIMAL_H
#define TW_ARBITER_DECIMAL_H

#include "tickweave/base.h"

/* The value is digits x 10^exponent. There is no zero at either end of the digits, so equal
 * values have equal fields. Zero has no digits. */
typedef struct tw_decimal {
    int32_t exponent;
    uint16_t digit_count;
    bool negative;
    char digits[TW_MAX_TEXT_LENGTH];
} tw_decimal;

/* Reads an optional sign, digits with an optional point, and an optional exponent. */
tw_status tw_decimal_parse(tw_decimal *decimal, const char *text, size_t length);

/* Whether the value is a whole number that fits, and if so which. */
bool tw_decimal_to_integer(const tw_decimal *decimal, int64_t *integer);

/* Whether the value is the shortest spelling of a double, and if so of which. */
bool tw_decimal_to_double(const tw_decimal *decimal, double *real);

#endif

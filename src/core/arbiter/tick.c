/* Turns ids, prices and volumes of any spelling into one signature. */
#include <inttypes.h>
#include <stdio.h>

#include "arbiter/decimal.h"
#include "arbiter/form.h"
#include "base/hash.h"
#include "base/names.h"

/* One field in its canonical form. Only a digest uses the high word. */
typedef struct encoded {
    tw_words words;
    uint64_t encoding;
} encoded;

enum {
    INTEGER_TEXT_SIZE = 24
};

static encoded as_word(tw_encoding encoding, int64_t word) {
    return (encoded){{(uint64_t)word, 0}, encoding};
}

static tw_status encode_decimal_text(const char *text, size_t length, encoded *field) {
    tw_decimal decimal;
    int64_t word;
    double real;
    tw_status status = tw_decimal_parse(&decimal, text, length);
    if (status != TW_OK)
        return status;
    if (tw_decimal_to_integer(&decimal, &word))
        *field = as_word(TW_AS_INTEGER, word);
    else if (tw_decimal_to_double(&decimal, &real) && tw_encode_double(real, &word) == TW_AS_DOUBLE)
        *field = as_word(TW_AS_DOUBLE, word);
    else
        *field = (encoded){tw_digest(&decimal, offsetof(tw_decimal, digits) + decimal.digit_count),
                           TW_AS_DIGEST};
    return TW_OK;
}

static tw_status encode_amount(const tw_value *value, encoded *field) {
    char text[INTEGER_TEXT_SIZE];
    int64_t word;
    switch (value->kind) {
    case TW_VALUE_NONE:
        *field = as_word(TW_AS_ABSENT, 0);
        return TW_OK;
    case TW_VALUE_UNSIGNED:
        if (value->as.unsigned_integer > INT64_MAX) {
            int length = snprintf(text, sizeof text, "%" PRIu64, value->as.unsigned_integer);
            return encode_decimal_text(text, (size_t)length, field);
        }
        /* fall through */
    case TW_VALUE_INTEGER:
        *field = as_word(TW_AS_INTEGER, value->as.integer);
        return TW_OK;
    case TW_VALUE_FLOAT: {
        tw_encoding encoding = tw_encode_double(value->as.real, &word);
        *field = as_word(encoding, word);
        return tw_is_finite(value->as.real) ? TW_OK : TW_NOT_FINITE;
    }
    case TW_VALUE_TEXT:
        return encode_decimal_text(value->as.text, value->length, field);
    }
    return TW_WRONG_TYPE;
}

/* Digits are the integer they spell, however many zeros lead them. Other text is itself. */
static tw_status encode_id_text(const char *text, size_t length, encoded *field) {
    tw_status status = tw_name_check((tw_name){text, length});
    if (status != TW_OK)
        return status;
    uint64_t number = 0;
    size_t digits = 0;
    bool overflowed = false;
    for (; digits < length && text[digits] >= '0' && text[digits] <= '9'; digits++) {
        overflowed |= __builtin_mul_overflow(number, 10, &number);
        overflowed |= __builtin_add_overflow(number, (uint64_t)(text[digits] - '0'), &number);
    }
    if (digits == length && !overflowed) {
        *field = as_word(TW_AS_INTEGER, (int64_t)number);
        return TW_OK;
    }
    size_t zeros = 0;
    while (digits == length && text[zeros] == '0')
        zeros++;
    *field = (encoded){tw_digest(text + zeros, length - zeros), TW_AS_DIGEST};
    return TW_OK;
}

static tw_status encode_id(const tw_value *value, encoded *field) {
    char text[INTEGER_TEXT_SIZE];
    switch (value->kind) {
    case TW_VALUE_INTEGER:
        if (value->as.integer < 0) {
            int length = snprintf(text, sizeof text, "%" PRId64, value->as.integer);
            return encode_id_text(text, (size_t)length, field);
        }
        /* fall through */
    case TW_VALUE_UNSIGNED:
        *field = as_word(TW_AS_INTEGER, value->as.integer);
        return TW_OK;
    case TW_VALUE_TEXT:
        return encode_id_text(value->as.text, value->length, field);
    case TW_VALUE_NONE:
        return TW_MISSING_VALUE;
    case TW_VALUE_FLOAT:
        break;
    }
    return TW_WRONG_TYPE;
}

tw_status tw_tick_set_signature(tw_tick *tick, const tw_value *sequence_id, const tw_value *price,
                                const tw_value *volume, tw_field *culprit) {
    struct {
        encoded id, price, volume;
    } fields;
    tw_status status;
    *culprit = TW_FIELD_SEQUENCE_ID;
    if ((status = encode_id(sequence_id, &fields.id)) != TW_OK)
        return status;
    *culprit = TW_FIELD_PRICE;
    if ((status = encode_amount(price, &fields.price)) != TW_OK)
        return status;
    *culprit = TW_FIELD_VOLUME;
    if ((status = encode_amount(volume, &fields.volume)) != TW_OK)
        return status;

    bool numbered = fields.id.encoding == TW_AS_INTEGER;
    tw_words amounts = {fields.price.words.low, fields.volume.words.low};
    tick->form = (uint8_t)(fields.price.encoding | fields.volume.encoding << TW_FORM_VOLUME_SHIFT);
    if (!numbered || fields.price.encoding == TW_AS_DIGEST ||
        fields.volume.encoding == TW_AS_DIGEST) {
        amounts = tw_digest(&fields, sizeof fields);
        tick->form = numbered ? TW_FORM_DIGEST : TW_FORM_DIGEST | TW_FORM_UNNUMBERED;
    }
    tick->sequence_id = numbered ? fields.id.words.low : 0;
    tick->price = (int64_t)amounts.low;
    tick->volume = (int64_t)amounts.high;
    return TW_OK;
}

/* A chain that starts afresh follows id 0, which no id emitted so far can be short of. */
tw_status tw_tick_set_previous_id(tw_tick *tick, const tw_value *previous_id) {
    encoded field = as_word(TW_AS_ABSENT, 0);
    tick->chained = previous_id->kind != TW_VALUE_NONE;
    tw_status status = tick->chained ? encode_id(previous_id, &field) : TW_OK;
    tick->previous_id = field.encoding == TW_AS_INTEGER ? field.words.low : 0;
    return status;
}

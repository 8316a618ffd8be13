/* The part of JSON that trades are sent in: an object of unescaped ASCII strings, natural numbers
 * and booleans. Each function returns false for anything else, valid or not. */
#ifndef TW_VENUES_FLAT_JSON_H
#define TW_VENUES_FLAT_JSON_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/bytes.h"
#include "tickweave/base.h"

#define TW_JSON_NAME(literal) {literal, sizeof literal - 1}
#define TW_JSON_EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))
#define TW_JSON_MOST_DIGITS 18

typedef struct tw_json {
    const char *at, *end;
} tw_json;

typedef enum tw_json_kind {
    TW_JSON_STRING,
    TW_JSON_NATURAL,
    TW_JSON_BOOLEAN
} tw_json_kind;

typedef struct tw_json_member {
    tw_name key;
    tw_json_kind kind;
} tw_json_member;

typedef union tw_json_value {
    tw_name text;
    int64_t number; /* or a boolean */
} tw_json_value;

TW_INLINE bool tw_json_equals(tw_name found, tw_name wanted) {
    return found.length == wanted.length && memcmp(found.text, wanted.text, wanted.length) == 0;
}

TW_INLINE bool tw_json_skip(tw_json *json, tw_name wanted) {
    if (TW_UNLIKELY((size_t)(json->end - json->at) < wanted.length ||
                    memcmp(json->at, wanted.text, wanted.length) != 0))
        return false;
    json->at += wanted.length;
    return true;
}

TW_INLINE bool tw_json_skip_mark(tw_json *json, char mark) {
    return tw_json_skip(json, (tw_name){&mark, 1});
}

/* A comma or a colon, and the space that some writers put after it. */
TW_INLINE bool tw_json_skip_separator(tw_json *json, char mark) {
    if (!tw_json_skip_mark(json, mark))
        return false;
    if (TW_UNLIKELY(json->at < json->end && *json->at == ' '))
        json->at++;
    return true;
}

/* The lowest bit that is set lies in the first byte that is a quote, a backslash, a control
 * character or beyond ASCII. A borrow may set false bits, but only above that one. */
TW_INLINE uint64_t tw_json_string_stops(uint64_t bytes) {
    uint64_t quotes = (bytes ^ TW_JSON_EACH_BYTE('"')) - TW_JSON_EACH_BYTE(1);
    uint64_t backslashes = (bytes ^ TW_JSON_EACH_BYTE('\\')) - TW_JSON_EACH_BYTE(1);
    uint64_t controls = bytes - TW_JSON_EACH_BYTE(' ');
    return (quotes | backslashes | controls | bytes) & TW_JSON_EACH_BYTE(0x80);
}

TW_INLINE const char *tw_json_find_string_stop(const char *at, const char *end) {
#ifdef __SSE2__
    for (; TW_LIKELY(end - at >= 16); at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i quotes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"'));
        __m128i backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'));
        __m128i others = _mm_cmplt_epi8(bytes, _mm_set1_epi8(' ')); /* beyond ASCII is negative */
        int stops = _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, backslashes), others));
        if (TW_LIKELY(stops))
            return at + __builtin_ctz((unsigned)stops);
    }
#endif
    for (; end - at >= 8; at += 8) {
        uint64_t stops = tw_json_string_stops(tw_load_le64(at));
        if (stops)
            return at + __builtin_ctzll(stops) / 8;
    }
    while (at < end && !(tw_json_string_stops((uint8_t)*at) & 0x80))
        at++;
    return at;
}

TW_INLINE bool tw_json_read_string(tw_json *json, tw_name *text) {
    if (!tw_json_skip_mark(json, '"'))
        return false;
    text->text = json->at;
    json->at = tw_json_find_string_stop(json->at, json->end);
    text->length = (size_t)(json->at - text->text);
    return tw_json_skip_mark(json, '"');
}

/* Returns how many digits it read. It stops at `most`, so the number cannot overflow. */
TW_INLINE size_t tw_json_read_digits(tw_json *json, size_t most, int64_t *number) {
    size_t count = 0, room = tw_min(most, (size_t)(json->end - json->at));
    int64_t value = 0;
    for (; count < room && (uint8_t)(json->at[count] - '0') < 10; count++)
        value = value * 10 + (json->at[count] - '0');
    json->at += count;
    *number = value;
    return count;
}

TW_INLINE bool tw_json_read_value(tw_json *json, tw_json_kind *kind, tw_json_value *value) {
    const char *start = json->at;
    if (start < json->end && *start == '"') {
        *kind = TW_JSON_STRING;
        return tw_json_read_string(json, &value->text);
    }
    size_t digits = tw_json_read_digits(json, TW_JSON_MOST_DIGITS, &value->number);
    *kind = digits ? TW_JSON_NATURAL : TW_JSON_BOOLEAN;
    if (digits)
        return digits == 1 || *start != '0';
    value->number = tw_json_skip(json, (tw_name)TW_JSON_NAME("true"));
    return value->number || tw_json_skip(json, (tw_name)TW_JSON_NAME("false"));
}

/* Reads an object that has each of `members` once, in any order, and perhaps others too. A member
 * whose bit is in `optional` may be absent, and its text is then null. */
TW_INLINE bool tw_json_read_object(tw_json *json, const tw_json_member *members, size_t count,
                                   uint32_t optional, tw_json_value *values) {
    uint32_t missing = (UINT32_C(1) << count) - 1;
#pragma GCC unroll 8
    for (size_t index = 0; index < count; index++)
        values[index].text = (tw_name){0};
    if (!tw_json_skip_mark(json, '{'))
        return false;
    do {
        tw_name key;
        tw_json_kind kind;
        tw_json_value value;
        if (!tw_json_read_string(json, &key) || !tw_json_skip_separator(json, ':') ||
            !tw_json_read_value(json, &kind, &value))
            return false;
#pragma GCC unroll 8
        for (size_t index = 0; index < count; index++) {
            if (!tw_json_equals(key, members[index].key))
                continue;
            if (kind != members[index].kind || !(missing >> index & 1))
                return false;
            missing ^= UINT32_C(1) << index;
            values[index] = value;
            break;
        }
    } while (tw_json_skip_separator(json, ','));
    return (missing & ~optional) == 0 && tw_json_skip_mark(json, '}');
}

#endif

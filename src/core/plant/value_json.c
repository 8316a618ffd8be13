/* Writes a symbol's value as JSON. Each `put` function returns the end of what it wrote. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "plant/processor.h"

static char *put(char *at, const char *text, size_t length) {
    return (char *)memcpy(at, text, length) + length;
}

#define PUT(at, literal) put(at, literal, sizeof literal - 1)

static char *put_unsigned(char *at, tw_uint128 number) {
    char digits[40], *first = digits + sizeof digits;
    for (; number > UINT64_MAX; number /= 10)
        *--first = (char)('0' + number % 10);
    uint64_t rest = (uint64_t)number;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    return put(at, first, (size_t)(digits + sizeof digits - first));
}

static char *put_signed(char *at, int64_t high, uint64_t low) {
    tw_uint128 number = (tw_uint128)(uint64_t)high << 64 | low;
    return high < 0 ? put_unsigned(PUT(at, "-"), -number) : put_unsigned(at, number);
}

static char *put_integer(char *at, int64_t number) {
    return put_signed(at, -(number < 0), (uint64_t)number);
}

static char *put_truth(char *at, bool truth) {
    return truth ? PUT(at, "true") : PUT(at, "false");
}

/* Unless it is UTF-8, its bytes are taken as Latin-1, so that any name is valid text. */
static char *put_text(char *at, tw_name text, bool is_utf8) {
    at = PUT(at, "\"");
    for (size_t index = 0; index < text.length; index++) {
        uint8_t byte = (uint8_t)text.text[index];
        if (byte < ' ' || (byte > '~' && !is_utf8) || byte == '"' || byte == '\\')
            at += snprintf(at, sizeof "\\u0000", "\\u%04x", byte);
        else
            *at++ = (char)byte;
    }
    return PUT(at, "\"");
}

static char *put_figure(char *at, const tw_vwap_figure *figure) {
    at = put_signed(PUT(at, "{\"notional\":\""), figure->notional_high, figure->notional_low);
    at = put_integer(PUT(at, "\",\"volume\":"), figure->volume);
    return PUT(put_truth(PUT(at, ",\"complete\":"), figure->is_complete), "}");
}

size_t tw_symbol_value_write(const tw_symbol_value *value, const tw_processor_config *config,
                             tw_name partition, char *text) {
    const char *session = value->place.session;
    char *at = put_text(PUT(text, "{\"symbol\":"), (tw_name){value->name, value->name_length},
                        value->is_utf8);
    at = put(PUT(at, ",\"partition\":"), partition.text, partition.length);
    at = put_text(PUT(at, ",\"session\":"), (tw_name){session, strlen(session)}, false);
    at = put_unsigned(PUT(at, ",\"seq\":"), value->place.seq);
    at = put_integer(PUT(at, ",\"ts_event\":"), tw_later(value->ts_event, 0));
    at = PUT(put_truth(PUT(at, ",\"stale\":"), value->is_stale), ",\"display_factor\":");
    at = isnormal(value->display_factor) ? at + snprintf(at, 32, "%.15g", value->display_factor)
                                         : PUT(at, "null");
    if (value->is_unscaled)
        at = PUT(at, ",\"unscaled\":true");
    at = PUT(put_figure(PUT(at, ",\"since_open\":"), value->figures), ",\"rolling\":{");
    for (uint32_t index = 0; index < config->window_count; index++) {
        at = put_unsigned(index ? PUT(at, ",\"") : PUT(at, "\""), config->window_seconds[index]);
        at = put_figure(PUT(at, "\":"), &value->figures[1 + index]);
    }
    return (size_t)(PUT(at, "}}") - text);
}

/* Finds the symbols whose values have changed, and writes each as JSON. */
#include <math.h>
#include <stdio.h>

#include "base/hash.h"
#include "plant/processor.h"

/* ---- Finding changes ---- */

static uint64_t fold(uint64_t hash, uint64_t word) {
    return tw_hash_salt(hash ^ word, 0) + word;
}

/* Returns a hash of all that a subscriber would call a change. */
static uint64_t read_value(const tw_processor *processor, tw_symbol_value *value,
                           bool is_misdated) {
    uint64_t hash =
        fold(2u * value->is_unscaled + value->is_stale, tw_load_le64(&value->display_factor));
    for (uint32_t index = 0; index <= processor->config.window_count; index++) {
        tw_vwap_figure *figure = &value->figures[index];
        tw_vwap_read(processor->vwap, value->symbol, index ? index - 1 : TW_VWAP_SINCE_OPEN,
                     figure);
        figure->is_complete &= index || !is_misdated;
        hash = fold(fold(hash, figure->notional_low), (uint64_t)figure->notional_high);
        hash = fold(hash, 2 * (uint64_t)figure->volume + figure->is_complete);
    }
    return hash;
}

/* An untouched symbol changes only with the second, a gap or staleness. Then all are swept. */
size_t tw_processor_collect(tw_processor *processor, bool is_behind, uint32_t *next,
                            tw_symbol_value *values, size_t room) {
    int64_t time_ns = tw_vwap_time(processor->vwap);
    bool is_stale = is_behind || tw_processor_is_stale(processor);
    uint64_t outlook = fold(fold(is_stale, processor->marks), (uint64_t)(time_ns / TW_SECOND_NS));
    uint32_t total = tw_vwap_symbol_count(processor->vwap);
    uint32_t misdated = tw_dates_find_misdated(processor);
    size_t count = 0;
    if (*next == 0) {
        processor->gives_all = processor->has_freed;
        processor->has_freed = false;
        processor->sweeps = processor->gives_all || outlook != processor->swept;
        processor->swept = outlook;
    } else if (outlook != processor->swept) {
        processor->swept = 0;
    }
    for (; *next < total && room; ++*next) {
        tw_processor_symbol *symbol = &processor->symbols[*next];
        if (!symbol->is_touched && !(processor->sweeps && symbol->has_traded))
            continue;
        tw_name name = tw_vwap_symbol_name(processor->vwap, *next);
        values[count] = (tw_symbol_value){
            *next,   is_stale || symbol->is_doubted, tw_symbol_is_unscaled(symbol),
            false,   (uint8_t)name.length,           .place = processor->state.place,
            time_ns, symbol->display_factor};
        uint64_t hash = read_value(processor, &values[count], misdated >> symbol->venue_after & 1);
        if (hash != symbol->published || processor->gives_all)
            memcpy(values[count++].name, name.text, name.length);
        symbol->published = hash;
        symbol->is_touched = false;
        room--;
    }
    *next = *next < total ? *next : 0;
    return count;
}

/* ---- JSON. Each function returns the end of what it wrote. ---- */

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

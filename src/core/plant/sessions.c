/* Follows the sessions on a partition's lines, each of which is one loader's run. */
#include <string.h>

#include "plant/processor.h"

/* Each symbol is in doubt until a new loader names it, since its partition may have changed. A
 * loader that is followed again will not name its symbols for some seconds, so they are kept. */
static void change_names(tw_processor *processor, const char *session) {
    tw_processor_state *state = &processor->state;
    tw_former_loader next = processor->former;
    processor->former = (tw_former_loader){state->place, processor->symbols_after, state->id_count};
    memcpy(processor->former.channel_of_source, state->channel_of_source, TW_RELAY_MOST_SOURCES);
    tw_repeats_forget_sources(state);
    bool is_return = strcmp(next.place.session, session) == 0;
    if (is_return)
        memcpy(state->channel_of_source, next.channel_of_source, TW_RELAY_MOST_SOURCES);
    else
        memset(next.symbols_after, 0, next.id_count * sizeof(uint32_t));
    processor->symbols_after = next.symbols_after;
    state->id_count = is_return ? next.id_count : 0;
    for (uint32_t index = tw_vwap_symbol_count(processor->vwap); index--;) {
        tw_processor_symbol *symbol = &processor->symbols[index];
        bool was_doubted = symbol->is_doubted;
        symbol->is_doubted = !is_return || !symbol->was_trusted;
        symbol->was_trusted = !was_doubted;
    }
    processor->marks++;
}

static void follow_restart(tw_processor *processor, const char *session) {
    tw_processor_state *state = &processor->state;
    int64_t time_ns = tw_processor_time(processor);
    tw_repeats_expect(state, time_ns);
    if (strcmp(state->place.session, session) != 0)
        change_names(processor, session);
    processor->counters.restarts++;
    processor->restart = (tw_restart){state->place, time_ns, TW_NULL};
    tw_processor_open_gap(processor);
}

static tw_stream_place start_of_session(const tw_handler *handler, uint32_t session) {
    tw_stream_place start = {0};
    tw_name name = tw_handler_session_name(handler, session);
    if (name.text)
        memcpy(start.session, name.text, tw_min(name.length, TW_SENDER_SESSION_SIZE));
    return start;
}

static void follow_session(tw_processor *processor, tw_stream_place start) {
    if (processor->state.place.session[0])
        follow_restart(processor, start.session);
    processor->state.place = start;
    processor->restored_seq = 0;
    processor->is_behind_snapshot = false;
}

/* Only a snapshot can be ahead of the lines. Later, any session is a new loader's, even if its name
 * is lower or has been heard before. */
void tw_processor_enter_session(tw_processor *processor, const tw_handler *handler,
                                uint32_t session) {
    tw_stream_place start = start_of_session(handler, session);
    int order = memcmp(start.session, processor->state.place.session, sizeof start.session);
    bool awaits_lines = processor->row_session == TW_NO_SESSION || processor->is_behind_snapshot;
    processor->row_session = session;
    if (awaits_lines && order <= 0)
        processor->is_behind_snapshot = order < 0;
    else
        follow_session(processor, start);
}

/* A lower name suggests an older session, but a loader's clock may have been set back. The lines
 * are not behind once their event time has passed the snapshot's. */
bool tw_processor_passes_snapshot(tw_processor *processor, const tw_handler *handler,
                                  const tw_row *rows, size_t count) {
    for (const tw_row *row = rows; row < rows + count; row++)
        if (row->message_type == TW_RELAY_CLOCK && row->ts_event > tw_processor_time(processor)) {
            follow_session(processor, start_of_session(handler, row->session));
            return true;
        }
    return false;
}

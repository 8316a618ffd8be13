/* Nasdaq: ITCH 5.0 over MoldUDP64 or in a BinaryFILE, and GLIMPSE snapshots over SoupBinTCP. */
#include "transport/soupbintcp.h"
#include "venues/nasdaq/itch.h"

enum {
    FEWEST_FOREIGN_MESSAGES = 8,
    TIMESTAMP_END = 11
};

/* Other exchanges use MoldUDP64 too. Their messages seldom have an ITCH type and its length. */
static const char *find_foreign_feed(const tw_packet *packet, tw_message_tally *tally) {
    const uint8_t *at = packet->bytes + TW_MOLD_HEADER_SIZE;
    for (size_t length; at < packet->bytes + packet->length; at += 2 + length)
        if ((length = tw_load_be16(at)) != 0)
            ++*(tw_itch_length(at[2]) == length ? &tally->own : &tally->other);
    bool is_foreign = tally->other >= FEWEST_FOREIGN_MESSAGES && tally->other > 2 * tally->own;
    return is_foreign ? "a MoldUDP64 feed that is not Nasdaq ITCH 5.0" : NULL;
}

static int64_t first_time(const uint8_t *at, const uint8_t *end) {
    (void)end;
    tw_bytes message = tw_moldudp64_message_at(at);
    return message.length >= TIMESTAMP_END ? tw_itch_timestamp(message.start) : TW_NULL;
}

/* A message in conflict may have given its locate code a false stock, which then named other
 * messages' rows too. This restores the old stock, unless a later message has replaced it. */
static bool forget_conflict(void *memory, uint64_t first, uint64_t last) {
    const tw_itch_state *state = memory;
    bool has_renamed = false;
    for (uint64_t age = 1; age <= tw_min(state->renaming_count, TW_COUNT_OF(state->renamings));
         age++) {
        const tw_renaming *each =
            &state->renamings[(state->renaming_count - age) % TW_COUNT_OF(state->renamings)];
        has_renamed |= each->seq >= first;
        if (each->seq >= first && each->seq <= last && each->locate->stock == each->stock)
            *each->locate = each->before;
    }
    return has_renamed;
}

static void visit_locate(tw_locate *locate, tw_symbol_visitor *visit, uint32_t *numbers) {
    if (locate->symbol_after)
        locate->symbol_after = visit(locate->symbol_after - 1, numbers) + 1;
}

static void visit_symbols(tw_decoding *decoding, tw_symbol_visitor *visit, uint32_t *numbers) {
    tw_itch_state *state = decoding->state;
    for (size_t index = 0; index < TW_COUNT_OF(state->locates); index++)
        visit_locate(&state->locates[index], visit, numbers);
    for (size_t index = 0; index < TW_COUNT_OF(state->renamings); index++)
        visit_locate(&state->renamings[index].before, visit, numbers);
}

/* GLIMPSE ends with a message of type G, which holds the first live number to apply. */
static const char *read_glimpse_frame(tw_bytes frame, tw_words session,
                                      tw_snapshot_connection *connection, tw_bytes *message) {
    const char *fault =
        tw_soup_read_frame(frame, (const uint8_t *)&session, &connection->is_logged_in, message);
    if (fault || !message->length || message->start[0] != 'G')
        return fault;
    if (message->length > TW_SOUP_NUMBER_SIZE)
        connection->resume_at = tw_soup_read_number(message->start + 1);
    *message = (tw_bytes){0};
    return connection->resume_at ? NULL : "the snapshot's last message holds no number";
}

static const tw_snapshot_server GLIMPSE = {
    .write_login = tw_soup_write_login,
    .heartbeat = {TW_SOUP_HEARTBEAT, TW_SOUP_BARE_SIZE},
    .logout = {TW_SOUP_LOGOUT, TW_SOUP_BARE_SIZE},
    .read_frame = read_glimpse_frame,
};

static const tw_file_format BINARY_FILE = {tw_itch_decode_file, tw_itch_decode_file_to_columns,
                                           tw_itch_length};

const tw_venue tw_venue_nasdaq = {
    .protocol = "moldudp64",
    .folder = "nasdaq",
    .mic = "XNAS",
    .framing = &tw_framing_moldudp64,
    .find_foreign_feed = find_foreign_feed,
    .decode = tw_itch_decode_packet,
    .decode_to_columns = tw_itch_decode_to_columns,
    .decode_to_books = tw_itch_decode_to_books,
    .begin_packet = tw_itch_begin_packet,
    .message_at = tw_moldudp64_message_at,
    .is_readable = tw_itch_is_readable,
    .first_time = first_time,
    .midnight = tw_itch_midnight,
    .decode_message = tw_itch_decode,
    .file = &BINARY_FILE,
    .state_size = sizeof(tw_itch_state),
    .forget_conflict = forget_conflict,
    .visit_symbols = visit_symbols,
    .books = TW_BOOKS_BY_ORDER,
    .replies_once = true,
    .snapshot_server = &GLIMPSE,
    .settings = {.longest_user = TW_SOUP_USER_SIZE, .longest_password = TW_SOUP_PASSWORD_SIZE},
};

/* The client's side of CME's TCP replay. It sends FIX messages with no BeginString, and the server
 * answers with MDP 3.0 packets. */
#include <inttypes.h>
#include <stdio.h>

#include "venues/cme/sbe.h"

#define END "\001"

enum {
    BODY_ROOM = TW_SERVER_TEXT_ROOM - 32,
    /* Since November 2024, the server's own messages have a schema of their own. */
    REPLAY_SCHEMA = 9,
    REPLAY_LOGIN = 408,
    REPLAY_LOGOUT = 409
};

static size_t wrap(char *text, const char *body) {
    size_t length =
        (size_t)snprintf(text, TW_SERVER_TEXT_ROOM, "9=%zu" END "%s", strlen(body), body);
    unsigned sum = 0;
    for (size_t index = 0; index < length; index++)
        sum += (uint8_t)text[index];
    return length +
           (size_t)snprintf(text + length, TW_SERVER_TEXT_ROOM - length, "10=%03u" END, sum % 256);
}

static size_t write_logon(char *text, const char *user, const char *password) {
    char body[BODY_ROOM];
    snprintf(body, sizeof body, "35=A" END "553=%.64s" END "554=%.64s" END, user, password);
    return wrap(text, body);
}

/* The first number also serves as the request's id. */
static size_t write_request(char *text, uint32_t channel, uint64_t first, uint64_t last) {
    char body[BODY_ROOM];
    snprintf(body, sizeof body,
             "35=V" END "1180=%" PRIu32 END "262=%" PRIu64 END "1182=%" PRIu64 END
             "1183=%" PRIu64 END,
             channel, first, first, last);
    return wrap(text, body);
}

static size_t write_logout(char *text) {
    return wrap(text, "35=5" END);
}

static const char *read_reply(tw_bytes frame, tw_reply *reply) {
    tw_packet packet;
    const char *fault = tw_mdp3_parse(frame.start, frame.length, &packet);
    if (fault)
        return fault;
    *reply = (tw_reply){TW_REPLY_PACKET, .send_ns = packet.send_ns};
    if (frame.length == TW_MDP3_HEADER_SIZE)
        return NULL;
    const uint8_t *message = frame.start + TW_MDP3_HEADER_SIZE;
    uint16_t template_id = tw_load_le16(message + 4);
    bool is_own = reply->has_own_schema = tw_load_le16(message + 6) == REPLAY_SCHEMA;
    reply->kind = template_id == (is_own ? REPLAY_LOGOUT : TW_MDP3_LOGOUT) ? TW_REPLY_LOGOUT
                  : template_id == (is_own ? REPLAY_LOGIN : TW_MDP3_LOGIN) ? TW_REPLY_LOGON
                  : is_own                                                 ? TW_REPLY_OTHER
                  : template_id == TW_MDP3_HEARTBEAT                       ? TW_REPLY_HEARTBEAT
                                                                           : TW_REPLY_PACKET;
    reply->reason = (tw_name){(const char *)message + TW_MDP3_MESSAGE_HEADER_SIZE,
                              tw_load_le16(message) - (size_t)TW_MDP3_MESSAGE_HEADER_SIZE};
    return NULL;
}

const tw_replay_server tw_mdp3_replay = {write_logon, write_request, write_logout, read_reply};

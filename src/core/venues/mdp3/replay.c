/* The FIX messages that ask for a TCP replay. CME takes them with no BeginString. */
#include <inttypes.h>
#include <stdio.h>

#include "venues/mdp3/recovery.h"

#define END "\001"

enum {
    BODY_ROOM = TW_FIX_ROOM - 32
};

static size_t wrap(char *text, const char *body) {
    size_t length = (size_t)snprintf(text, TW_FIX_ROOM, "9=%zu" END "%s", strlen(body), body);
    unsigned sum = 0;
    for (size_t index = 0; index < length; index++)
        sum += (uint8_t)text[index];
    return length + (size_t)snprintf(text + length, TW_FIX_ROOM - length, "10=%03u" END, sum % 256);
}

size_t tw_fix_logon(char *text, const char *user, const char *password) {
    char body[BODY_ROOM];
    snprintf(body, sizeof body, "35=A" END "553=%.64s" END "554=%.64s" END, user, password);
    return wrap(text, body);
}

size_t tw_fix_replay_request(char *text, uint32_t channel, uint64_t id, uint64_t first,
                             uint64_t last) {
    char body[BODY_ROOM];
    snprintf(body, sizeof body,
             "35=V" END "1180=%" PRIu32 END "262=%" PRIu64 END "1182=%" PRIu64 END
             "1183=%" PRIu64 END,
             channel, id, first, last);
    return wrap(text, body);
}

size_t tw_fix_logout(char *text) {
    return wrap(text, "35=5" END);
}

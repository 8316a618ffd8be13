/* CME's recovery formats: snapshots, and the client's side of TCP replay. Pure functions, but for
 * the one that makes rows. */
#ifndef TW_VENUES_MDP3_RECOVERY_H
#define TW_VENUES_MDP3_RECOVERY_H

#include "venues/mdp3/sbe.h"

enum {
    TW_MDP3_HEARTBEAT = 12,
    TW_MDP3_LOGIN = 15,
    TW_MDP3_LOGOUT = 16,
    /* Since November 2024, the replay server's own messages have a schema of their own. */
    TW_MDP3_REPLAY_SCHEMA = 9,
    TW_MDP3_REPLAY_LOGIN = 408,
    TW_MDP3_REPLAY_LOGOUT = 409,
    TW_MDP3_MOST_REPLAYED = 2000,
    TW_FIX_ROOM = 256
};

typedef struct tw_mdp3_snapshot {
    bool is_of_orders;
    uint32_t through; /* the last incremental packet that it reflects, perhaps only in part */
    int64_t event_ns; /* the last event that it reflects */
    uint32_t total;   /* of instruments in the loop */
    uint32_t instrument_id;
    uint32_t rpt_seq;       /* of prices */
    uint32_t chunk, chunks; /* of orders, from 1 */
    tw_sbe message;
    tw_sbe_group entries;
} tw_mdp3_snapshot;

/* Returns false if the message is no snapshot, or is malformed. */
bool tw_mdp3_read_snapshot(const uint8_t *bytes, size_t length, tw_mdp3_snapshot *snapshot);
void tw_mdp3_snapshot_rows(tw_decoding *decoding, const tw_mdp3_snapshot *snapshot);

bool tw_mdp3_is_definition(uint16_t template_id);

/* Each writes at most TW_FIX_ROOM bytes, and returns how many. */
size_t tw_fix_logon(char *text, const char *user, const char *password);
size_t tw_fix_replay_request(char *text, uint32_t channel, uint64_t id, uint64_t first,
                             uint64_t last);
size_t tw_fix_logout(char *text);

#endif

/* For the loops that parse every packet. The two busiest framings are parsed inline there. */
#ifndef TW_TRANSPORT_INLINED_H
#define TW_TRANSPORT_INLINED_H

#include "transport/mdp3.h"
#include "transport/moldudp64.h"

/* Calls an inline function, with the framing's `parse` as its first argument. */
#define TW_WITH_PARSE(framing, function, ...)                                         \
    ((framing) == &tw_framing_mdp3        ? function(tw_mdp3_parse, __VA_ARGS__)      \
     : (framing) == &tw_framing_moldudp64 ? function(tw_moldudp64_parse, __VA_ARGS__) \
                                          : function((framing)->parse, __VA_ARGS__))

#endif

#include "tickweave/base.h"

const char *tw_status_text(int status) {
    switch ((tw_status)status) {
    case TW_OK:
        return "no failure";
    case TW_INVALID_ARGUMENT:
        return "an argument is invalid";
    case TW_TOO_SMALL:
        return "the buffer is too small";
    case TW_MISALIGNED:
        return "the buffer is misaligned";
    case TW_NO_MEMORY:
        return "memory ran out";
    case TW_FULL:
        return "the table is full";
    case TW_TOO_MANY_REGIONS:
        return "there are more than 32 regions";
    case TW_EMPTY_TEXT:
        return "it is empty";
    case TW_TEXT_TOO_LONG:
        return "it is longer than 1024 bytes";
    case TW_NOT_A_NUMBER:
        return "it is not a number";
    case TW_NOT_FINITE:
        return "it is not finite";
    case TW_OUT_OF_RANGE:
        return "it is out of range";
    case TW_MISSING_VALUE:
        return "it is missing";
    case TW_WRONG_TYPE:
        return "it has the wrong type";
    case TW_DAMAGED:
        return "the input is damaged";
    case TW_STOPPED:
        return "a callback asked to stop";
    case TW_UNKNOWN_PROTOCOL:
        return "the protocol is unknown";
    case TW_BAD_ADDRESS:
        return "a line's destination is missing, or is not ADDRESS:PORT";
    case TW_SHARED_ADDRESS:
        return "it shares a destination with an earlier channel, and no stream tells them apart";
    }
    return "unknown status";
}

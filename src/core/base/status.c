#include "base/compiler.h"
#include "tickweave/base.h"

static const char *const TEXTS[] = {
    [-TW_OK] = "no failure",
    [-TW_INVALID_ARGUMENT] = "an argument is invalid",
    [-TW_TOO_SMALL] = "the buffer is too small",
    [-TW_MISALIGNED] = "the buffer is misaligned",
    [-TW_NO_MEMORY] = "memory ran out",
    [-TW_FULL] = "the table is full",
    [-TW_TOO_MANY_REGIONS] = "there are more than 32 regions",
    [-TW_EMPTY_TEXT] = "it is empty",
    [-TW_TEXT_TOO_LONG] = "it is longer than 1024 bytes",
    [-TW_NOT_A_NUMBER] = "it is not a number",
    [-TW_NOT_FINITE] = "it is not finite",
    [-TW_OUT_OF_RANGE] = "it is out of range",
    [-TW_MISSING_VALUE] = "it is missing",
    [-TW_WRONG_TYPE] = "it has the wrong type",
    [-TW_DAMAGED] = "the input is damaged",
    [-TW_STOPPED] = "a callback asked to stop",
    [-TW_UNKNOWN_PROTOCOL] = "the protocol is unknown",
    [-TW_BAD_ADDRESS] = "a line's destination is missing, or is not ADDRESS:PORT",
    [-TW_SHARED_ADDRESS] =
        "it shares a destination with an earlier channel, and no stream tells them apart",
};

const char *tw_status_text(int status) {
    unsigned index = -(unsigned)status;
    return index < TW_COUNT_OF(TEXTS) && TEXTS[index] ? TEXTS[index] : "unknown status";
}

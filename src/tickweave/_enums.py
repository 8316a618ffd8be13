"""The public enumerations. Their order mirrors the C headers'."""

from enum import IntEnum, IntFlag, StrEnum


class Outcome(IntEnum):
    """What an Arbiter made of a copy."""

    FIRST_ARRIVAL = 0
    CROSS_REGION_DUPLICATE = 1
    SAME_REGION_DUPLICATE = 2
    CONFLICT = 3


class SequenceStatus(IntEnum):
    """What a SequenceTracker made of a number. The first three grant it."""

    IN_ORDER = 0
    AFTER_GAP = 1
    LATE_FILL = 2
    DUPLICATE = 3
    TOO_OLD = 4


class PacketStatus(IntEnum):
    """What a Feed made of a packet. The first three are new; from NOT_UDP on it is refused."""

    IN_ORDER = 0
    AFTER_GAP = 1
    LATE_FILL = 2
    DUPLICATE = 3
    TOO_OLD = 4
    HEARTBEAT = 5
    UNSEQUENCED = 6
    SET_ASIDE = 7
    NOT_UDP = 8
    FRAGMENT = 9
    CUT_SHORT = 10
    NO_CHANNEL = 11
    MALFORMED = 12
    INVALID = 13
    NO_ROOM = 14
    CONFLICT = 15


class RegionStatus(StrEnum):
    """Whether messages are flowing from a region or a line."""

    ACTIVE = "ACTIVE"
    SILENT = "SILENT"
    NEVER_SEEN = "NEVER_SEEN"


class AlarmKind(StrEnum):
    """What an Alarm is about."""

    SATURATION = "SATURATION"
    GAP = "GAP"
    OUT_OF_ORDER = "OUT_OF_ORDER"
    INVERTED_ARRIVAL = "INVERTED_ARRIVAL"
    EXPIRED_REPEAT = "EXPIRED_REPEAT"
    REGION_STATUS = "REGION_STATUS"
    LAG_NEAR_TTL = "LAG_NEAR_TTL"
    RATE_NEAR_CAP = "RATE_NEAR_CAP"
    CONFLICT = "CONFLICT"


class RowFlag(IntFlag):
    """The bits of the `flags` column."""

    AFTER_GAP = 1
    UNKNOWN_ORDER = 2
    END_OF_EVENT = 4
    RESENT = 8
    RPT_SEQ_GAP = 16
    UNDEFINED = 32
    CARRIED = 64
    SNAPSHOT = 128
    SUPERSEDED = 256
    STALE = 512
    LAST_IN_EVENT = 1024


class Phase(StrEnum):
    """What a Handler is doing on a channel."""

    STOPPED = "STOPPED"
    INSTRUMENT_RECOVERY = "INSTRUMENT_RECOVERY"
    MARKET_RECOVERY = "MARKET_RECOVERY"
    RETRANSMISSION = "RETRANSMISSION"
    CATCHING_UP = "CATCHING_UP"
    REALTIME = "REALTIME"


class RecoveryResult(StrEnum):
    """How an attempt at recovery ended."""

    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    INCOMPLETE = "INCOMPLETE"


class IssueKind(StrEnum):
    """What a Handler's `on_issue` is about."""

    SEQUENCE_ERROR = "SEQUENCE_ERROR"
    PROCESSING_FAILURE = "PROCESSING_FAILURE"
    QUEUE_OVERFLOW = "QUEUE_OVERFLOW"
    SOCKET_DROPS = "SOCKET_DROPS"
    SOCKET_SETUP = "SOCKET_SETUP"
    SLOW_CONSUMER = "SLOW_CONSUMER"
    DISK_FAILURE = "DISK_FAILURE"
    CALLBACK_FAILURE = "CALLBACK_FAILURE"

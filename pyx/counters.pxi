# The plant's tables of counters.

cdef extern from "plant/counters.h" nogil:
    const char* SOURCE_LABELS "TW_SOURCE_COUNTERS(TW_AS_LABEL)"
    const char* PARTITION_LABELS "TW_PARTITION_COUNTERS(TW_AS_LABEL)"
    const char* PROCESSOR_LABELS "TW_PROCESSOR_COUNTERS(TW_AS_LABEL)"


cdef dict labels_to_python(const char* labels):
    return dict([line.split("=", 1) for line in labels.decode().splitlines()])


cdef dict counters_to_python(dict labels, const void* counters):
    return {name: tw_counter_at(counters, row) for row, name in enumerate(labels)}


SOURCE_COUNTERS = labels_to_python(SOURCE_LABELS)
PARTITION_COUNTERS = labels_to_python(PARTITION_LABELS)
PROCESSOR_COUNTERS = labels_to_python(PROCESSOR_LABELS)

# The core's histogram, for durations that Python has in an array.


cdef object histogram_to_python(const tw_histogram* histogram):
    cdef tw_durations summary
    tw_histogram_read(histogram, &summary, NULL)
    return durations_to_python(&summary)


cdef list buckets_to_python(const tw_histogram* histogram):
    cdef tw_durations summary
    cdef tw_bucket[TW_HISTOGRAM_BUCKETS] buckets
    cdef size_t used = tw_histogram_read(histogram, &summary, buckets)
    return [(buckets[index].upper_ns, buckets[index].count) for index in range(used)]


@cython.final
cdef class Histogram:
    cdef tw_histogram histogram

    def record(self, durations_ns):
        """Takes a contiguous int64 array, and leaves out what is negative."""
        cdef list owners = []
        cdef const int64_t* durations = <const int64_t*>borrow(durations_ns, owners)
        cdef size_t index
        for index in range(<size_t>durations_ns.nbytes // sizeof(int64_t)):
            if durations[index] >= 0:
                tw_histogram_record(&self.histogram, durations[index])

    def buckets(self):
        return buckets_to_python(&self.histogram)

    def summary(self):
        return histogram_to_python(&self.histogram)

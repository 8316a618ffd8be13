/* Gives ctypes the calls of a capture loop. The library's own symbols are hidden. */
#include <tickweave/python.h>

typedef void take_top(const char *symbol, size_t length, const int64_t *fields);

static void flatten(void *context, const tw_top_of_book *top) {
    int64_t fields[] = {top->bid.price, top->bid.size, top->ask.price,
                        top->ask.size,  top->is_stale, (int64_t)top->seq};
    (*(take_top **)context)(top->symbol.text, top->symbol.length, fields);
}

tw_capture *loop_open(PyObject *handler) {
    return tw_capture_from_python(handler);
}

int loop_burst(tw_capture *capture, tw_feed_layer layer, const tw_feed_packet *packets,
               size_t count, take_top *take) {
    return tw_capture_burst(capture, layer, packets, count,
                            take ? &(tw_top_sink){flatten, &take} : NULL);
}

void loop_close(tw_capture *capture) {
    tw_capture_release(capture);
}

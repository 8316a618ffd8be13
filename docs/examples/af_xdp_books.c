/* One thread polls an AF_XDP socket for each line, and gets the top of each book.
 *
 *   python books.py feed.toml af_xdp_books INTERFACE_A INTERFACE_B */
#include "books.h"

#include "af_xdp_line.h"

static void keep_books(tw_capture *capture, const tw_top_sink *sink, int count, char **words) {
    require(count == 1 + LINES, "give two interfaces");
    line lines[LINES];
    for (int index = 0; index < LINES; index++)
        open_line(&lines[index], words[1 + index]);
    puts("listening");
    /* Both lines go in one burst, so that it is empty only when neither has a frame waiting. */
    for (int status = TW_OK; status >= 0;) {
        tw_feed_packet packets[LINES * BURST];
        uint32_t from_a = take_frames(&lines[0], 0, packets);
        uint32_t from_b = take_frames(&lines[1], 1, packets + from_a);
        status = tw_capture_burst(capture, TW_FEED_ETHERNET, packets, from_a + from_b, sink);
        return_frames(&lines[0], packets, from_a);
        return_frames(&lines[1], packets + from_a, from_b);
    }
    for (int index = 0; index < LINES; index++)
        close_line(&lines[index]);
}

PyMODINIT_FUNC PyInit_af_xdp_books(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "af_xdp_books", .m_methods = methods};
    return PyModuleDef_Init(&module);
}

/* What the two loops that keep books share: the strategy, and the function that Python calls. */
#ifndef EXAMPLE_BOOKS_H
#define EXAMPLE_BOOKS_H

#include <tickweave/python.h> /* it includes Python.h, which must come first */

#include <inttypes.h>
#include <stdio.h>

enum {
    MOST_WORDS = 64
};

/* A strategy would act on the top here, unless it is stale. Printing is far too slow for a real
 * loop. */
static void on_top(void *context, const tw_top_of_book *top) {
    (void)context;
    printf("%.*s: %" PRId64 " at %" PRId64 ", %" PRId64 " at %" PRId64 ", %s as of %" PRIu64 "\n",
           (int)top->symbol.length, top->symbol.text, top->bid.size, top->bid.price, top->ask.size,
           top->ask.price, top->is_stale ? "stale" : "current", top->seq);
}

/* Brings frames until the handler stops. The words are those of a command line. */
static void keep_books(tw_capture *capture, const tw_top_sink *sink, int count, char **words);

/* run(handler, *words) */
static PyObject *run(PyObject *module, PyObject *arguments) {
    char *words[MOST_WORDS + 1] = {(char *)PyModule_GetName(module)};
    Py_ssize_t count = PyTuple_Size(arguments);
    if (count < 1 || count > MOST_WORDS)
        return PyErr_Format(PyExc_TypeError, "give a handler, and then the device's options");
    for (Py_ssize_t index = 1; index < count; index++)
        if (!(words[index] = (char *)PyUnicode_AsUTF8(PyTuple_GetItem(arguments, index))))
            return NULL;
    tw_capture *capture = tw_capture_from_python(PyTuple_GetItem(arguments, 0));
    if (!capture)
        return NULL;
    setvbuf(stdout, NULL, _IOLBF, 0);
    PyThreadState *thread = PyEval_SaveThread(); /* the loop runs without the GIL */
    keep_books(capture, &(tw_top_sink){.top = on_top}, (int)count, words);
    PyEval_RestoreThread(thread);
    tw_capture_release(capture);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"run", run, METH_VARARGS, NULL}, {0}};

#endif

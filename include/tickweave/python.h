/* Hands an Arbiter, SequenceTracker, Feed or Handler that Python made to native code.
 *
 * Call these with the GIL held. The result may then be used from any thread without it, for as long
 * as the caller keeps a reference to the object. On failure they return null, with an exception
 * set. */
#ifndef TICKWEAVE_PYTHON_H
#define TICKWEAVE_PYTHON_H

#include <Python.h>
#include <string.h>

#include "tickweave/arbiter.h"
#include "tickweave/capture.h"
#include "tickweave/feed.h"
#include "tickweave/tracker.h"

/* Private to this header. Two copies of the library will work on one structure, so they must be
 * built from one source. */
static inline void *tw_python_unwrap(PyObject *object, const char *kind) {
    PyObject *capsule = PyObject_CallMethod(object, "__tickweave_capsule__", NULL);
    void *handle = NULL;
    if (!capsule && !PyErr_ExceptionMatches(PyExc_AttributeError))
        return NULL;
    PyErr_Clear();
    if (!PyCapsule_IsValid(capsule, kind))
        PyErr_Format(PyExc_TypeError, "expected a %s, not %R", kind, object);
    else if (strcmp((const char *)PyCapsule_GetContext(capsule), tw_build_id()) != 0)
        PyErr_Format(PyExc_RuntimeError,
                     "this module was linked with tickweave %s, but %s is installed; rebuild it",
                     tw_build_id(), (const char *)PyCapsule_GetContext(capsule));
    else
        handle = PyCapsule_GetPointer(capsule, kind);
    Py_XDECREF(capsule);
    return handle;
}

/* From then on, the arbiter's reset() keeps series ids valid. */
static inline tw_arbiter *tw_arbiter_from_python(PyObject *arbiter) {
    return (tw_arbiter *)tw_python_unwrap(arbiter, "tickweave.Arbiter");
}

static inline tw_tracker *tw_tracker_from_python(PyObject *tracker) {
    return (tw_tracker *)tw_python_unwrap(tracker, "tickweave.SequenceTracker");
}

static inline tw_feed *tw_feed_from_python(PyObject *feed) {
    return (tw_feed *)tw_python_unwrap(feed, "tickweave.Feed");
}

/* The handler must have been started, with capture_loop=True. This result needs no reference to the
 * object. Give it to tw_capture_release when the loop has ended. */
static inline tw_capture *tw_capture_from_python(PyObject *handler) {
    return tw_capture_retain((tw_capture *)tw_python_unwrap(handler, "tickweave.Handler"));
}

#endif

/* Reads and writes an object's slots in place, where an attribute costs a lookup in its type. */
#ifndef TW_PYX_SLOTS_H
#define TW_PYX_SLOTS_H

#include <Python.h>
#include <structmember.h>

/* `member` is the class attribute of a slot. Returns -1, having raised, for anything else. */
static Py_ssize_t tw_py_slot_offset(PyObject *member) {
    if (Py_IS_TYPE(member, &PyMemberDescr_Type)) {
        const PyMemberDef *definition = ((PyMemberDescrObject *)member)->d_member;
        if (definition->type == T_OBJECT_EX)
            return definition->offset;
    }
    PyErr_Format(PyExc_TypeError, "%R is not a slot", member);
    return -1;
}

/* For these two, `owner` must be of the very type that gave the offset. An empty slot is None. */
static inline PyObject *tw_py_slot_get(PyObject *owner, Py_ssize_t offset) {
    PyObject *value = *(PyObject **)((char *)owner + offset);
    return Py_NewRef(value ? value : Py_None);
}

static inline void tw_py_slot_set(PyObject *owner, Py_ssize_t offset, PyObject *value) {
    Py_XSETREF(*(PyObject **)((char *)owner + offset), Py_NewRef(value));
}

#endif

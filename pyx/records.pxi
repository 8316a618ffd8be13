# Record and Records, which make a Python value from a row only when that value is read.
# tickweave._handler.records says which field of the row each column shows.

from cpython.buffer cimport PyBUF_WRITABLE
from cpython.list cimport PyList_GET_SIZE
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject_GenericGetAttr
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_ITEM

cdef enum:
    COLUMN_SLOT_BITS = 7
    COLUMN_SLOTS = 1 << COLUMN_SLOT_BITS

cdef object TABLE_ATTRIBUTE = intern("table")


@cython.final
cdef class RecordColumn:
    """How one field of a row becomes a Python value, or an item of a NumPy record array.

    `kind` is NumPy's letter for the column. For "O", the field's number is an index into `values`,
    a list that may grow and never shrinks, and `read` makes the value of any number past its end.
    `null` is the field's bits when it has no value, and `array_null` is the item's bits then.
    """

    cdef uint32_t word, shift
    cdef uint64_t mask, sign, null, array_null
    cdef bint has_null
    cdef Py_UCS4 kind
    cdef list values
    cdef object read

    def __cinit__(
            self, Py_UCS4 kind, uint32_t offset, uint32_t width, bint is_signed, null,
            uint64_t array_null, list values not None, read):
        self.kind, self.word, self.shift = kind, offset // 8, offset % 8 * 8
        self.mask = 256 ** <object>width - 1
        self.sign = self.mask - (self.mask >> 1) if is_signed else 0
        self.has_null, self.null, self.array_null = null is not None, null or 0, array_null
        self.values, self.read = values, read

    cdef inline uint64_t bits_in(self, const tw_row* row) noexcept:
        """Each field is aligned to its width, so it lies within one 64-bit word."""
        cdef uint64_t word
        memcpy(&word, <const char*>row + 8 * self.word, 8)
        return word >> self.shift & self.mask

    cdef inline uint64_t widen(self, uint64_t bits) noexcept:
        return (bits ^ self.sign) - self.sign

    cdef inline object value_in(self, const tw_row* row):
        cdef uint64_t bits = self.bits_in(row)
        cdef double real
        if bits == self.null and self.has_null:
            return None
        if self.sign:
            return <int64_t>self.widen(bits)
        if self.kind == "O":
            if bits < <uint64_t>PyList_GET_SIZE(self.values):
                return PySequence_ITEM(self.values, bits)
            return self.read(bits)
        if self.kind == "f":
            memcpy(&real, &bits, 8)
            return real
        return bits

    cdef inline int fill_item(self, const tw_row* row, void* item) except -1:
        cdef uint64_t bits
        if self.kind == "O":
            value = self.value_in(row)
            Py_INCREF(value)
            Py_XDECREF((<PyObject**>item)[0])
            (<PyObject**>item)[0] = <PyObject*>value
        else:
            bits = self.bits_in(row)
            (<uint64_t*>item)[0] = (
                self.array_null if bits == self.null and self.has_null else self.widen(bits))
        return 0


@cython.final
cdef class RecordTable:
    """The columns of one table on one channel.

    `make_array(count)` returns a record array with eight bytes for each column, in their order.
    """

    cdef str name
    cdef dict by_name
    cdef tuple columns
    cdef object make_array
    # The columns again, in an open hash table whose keys are the addresses of their names.
    cdef PyObject* slot_names[<int>COLUMN_SLOTS]
    cdef PyObject* slot_columns[<int>COLUMN_SLOTS]

    def __cinit__(self, str name not None, dict columns not None, make_array):
        if len(columns) >= COLUMN_SLOTS:
            raise ValueError("the table has too many columns")
        self.name, self.make_array = name, make_array
        self.by_name = {intern(key): <RecordColumn?>column for key, column in columns.items()}
        self.columns = tuple(self.by_name.values())
        for key, column in self.by_name.items():
            slot = self.slot_of(key)
            self.slot_names[slot], self.slot_columns[slot] = <PyObject*>key, <PyObject*>column

    cdef inline size_t slot_of(self, name) noexcept:
        """Return the slot of this very string, or else an empty slot.

        Python interns the names in a program's text, so `record.price` is found by address alone,
        in a fraction of the time that a dict takes.
        """
        cdef size_t slot = <uint64_t><PyObject*>name * 0x9E3779B97F4A7C15ULL >> (
            64 - <int>COLUMN_SLOT_BITS)
        while self.slot_names[slot] != <PyObject*>name and self.slot_names[slot] != NULL:
            slot = (slot + 1) % <size_t>COLUMN_SLOTS
        return slot


@cython.boundscheck(True)
cdef inline RecordTable find_table(tuple tables, Py_ssize_t channel, Py_ssize_t kind):
    """`tables` holds a tuple for each channel, with a table for each kind of row."""
    return <RecordTable?>(<tuple?>tables[channel])[kind]


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Record:
    """One row. `table` names its table, whose columns are its attributes; a null is None."""

    cdef RecordTable layout
    cdef tw_row row

    def __init__(self, *args, **kwargs):
        raise TypeError("only a Handler makes records")

    cdef inline RecordTable own_table(self):
        if self.layout is None:
            raise TypeError("only a Handler makes records")
        return self.layout

    def __getattribute__(self, name):
        cdef PyObject* column
        if cython.likely(self.layout is not None):
            column = self.layout.slot_columns[self.layout.slot_of(name)]
            if cython.likely(column != NULL):
                return (<RecordColumn>column).value_in(&self.row)
            if name is TABLE_ATTRIBUTE:
                return self.layout.name
            built = self.layout.by_name.get(name)  # a name that the program put together
            if built is not None:
                return (<RecordColumn>built).value_in(&self.row)
        return PyObject_GenericGetAttr(self, name)

    def __getattr__(self, name):
        raise AttributeError(f"a record of {self.own_table().name} has no column {name!r}")

    def __setattr__(self, name, value):
        raise AttributeError("a record cannot be changed; to_dict() gives a copy that can")

    def __reduce__(self):
        raise TypeError("a record cannot be pickled; pickle its to_dict() instead")

    def __dir__(self):
        return [*dir(Record), *self.own_table().by_name]

    @property
    def table(self):
        """The name of its table, such as "trades" or "book"."""
        return self.own_table().name

    def to_dict(self):
        """Return each column's value by its name."""
        return {
            name: (<RecordColumn>column).value_in(&self.row)
            for name, column in self.own_table().by_name.items()}

    def __copy__(self):
        return self

    def __repr__(self):
        shown = [f"{name}={value!r}" for name, value in self.to_dict().items() if value is not None]
        return f"<{self.table} {', '.join(shown)}>"


cdef inline Record make_record(const tw_row* row, tuple tables):
    cdef Record record = Record.__new__(Record)
    record.row = row[0]
    record.layout = find_table(tables, row.channel, row.kind)
    return record


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Records:
    """A batch. It iterates in feed order, and has a record array for each table.

    In an array, text is str or None, a null id is 0, and any other null integer is tickweave.NULL.
    """

    cdef tw_row* rows
    cdef size_t count
    cdef tuple tables
    cdef object __weakref__
    cdef list arrays  # by kind of row, or None until the first is read

    def __init__(self, *args, **kwargs):
        raise TypeError("only a Handler makes records")

    def __dealloc__(self):
        PyMem_Free(self.rows)

    def __len__(self):
        return self.count

    def __iter__(self):
        cdef RecordsIterator iterator = RecordsIterator.__new__(RecordsIterator)
        iterator.records = self
        return iterator

    def __copy__(self):
        return self

    def __repr__(self):
        return f"<{len(self):,} records>"

    cdef object make_array(self, tw_row_kind kind):
        cdef size_t index, count = 0
        cdef const tw_row* row
        cdef Py_buffer buffer
        cdef RecordTable table = find_table(self.tables, 0, kind)
        for index in range(self.count):
            count += self.rows[index].kind == kind
        array = table.make_array(count)
        if count == 0:
            return array
        PyObject_GetBuffer(array, &buffer, PyBUF_WRITABLE)
        cdef uint64_t* item = <uint64_t*>buffer.buf
        try:
            for index in range(self.count):
                row = &self.rows[index]
                if row.kind == kind:
                    for column in find_table(self.tables, row.channel, kind).columns:
                        (<RecordColumn>column).fill_item(row, item)
                        item += 1
        finally:
            PyBuffer_Release(&buffer)
        return array

    cdef object array_of(self, tw_row_kind kind):
        with cython.critical_section(self):
            if self.arrays is None:
                self.arrays = [None] * <int>TW_ROW_KINDS
            if self.arrays[<int>kind] is None:
                self.arrays[<int>kind] = self.make_array(kind)
            return self.arrays[<int>kind]

    @property
    def trades(self):
        return self.array_of(TW_ROW_TRADE)

    @property
    def quotes(self):
        return self.array_of(TW_ROW_QUOTE)

    @property
    def book(self):
        return self.array_of(TW_ROW_BOOK)

    @property
    def status(self):
        return self.array_of(TW_ROW_STATUS)

    @property
    def reference(self):
        return self.array_of(TW_ROW_REFERENCE)

    @property
    def gaps(self):
        return self.array_of(TW_ROW_GAP)


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class RecordsIterator:
    cdef Records records
    cdef size_t index

    def __iter__(self):
        return self

    def __next__(self):
        cdef size_t index = self.index
        if self.records is None or index >= self.records.count:
            raise StopIteration
        self.index = index + 1
        return make_record(&self.records.rows[index], self.records.tables)

# Lends a batch's arrays to the core. tickweave._columns prepares them.

cdef dict COLUMN_KINDS = {
    "int64": TW_COLUMN_INTEGER,
    "uint64": TW_COLUMN_UNSIGNED,
    "double": TW_COLUMN_FLOAT,
    "string": TW_COLUMN_TEXT,
    "large_string": TW_COLUMN_LARGE_TEXT,
}


cdef object in_row(error, size_t row):
    text = f"row {row}: {error}"
    located = TypeError(text) if isinstance(error, TypeError) else ValueError(text)
    located.row = row
    return located


cdef tw_value* read_objects(tuple objects, tw_field field, list owners) except? NULL:
    cdef tw_value* values = <tw_value*>borrow(bytearray(len(objects) * sizeof(tw_value)), owners)
    cdef Py_ssize_t row = 0
    owners.append(objects)
    try:
        for row in range(len(objects)):
            owner = read_value(objects[row], field, &values[row])
            if owner is not objects[row]:
                owners.append(owner)
    except (TypeError, ValueError) as error:
        raise in_row(error, row) from None
    return values


cdef int lend_arrays(source, tw_column* column, list owners) except -1:
    column.kind = COLUMN_KINDS[source.kind]
    column.data = borrow(source.data, owners)
    column.offsets = borrow(source.offsets, owners)
    column.validity = <const uint8_t*>borrow(source.validity, owners)
    column.validity_offset = source.validity_offset
    column.codes = <const int32_t*>borrow(source.codes, owners)
    column.value_count = source.value_count
    return 0


cdef int lend_column(source, tw_field field, tw_column* column, list owners) except -1:
    if source.kind == "constant":
        owners.append(read_value(source.data, field, &column.constant))
    elif source.kind == "objects":
        column.kind = TW_COLUMN_VALUES
        column.data = read_objects(source.data, field, owners)
    else:
        lend_arrays(source, column, owners)
    return 0


cdef object row_refusal(const tw_columns* columns, sources, int status):
    argument = FIELDS[<int>columns.bad_field]
    error = refusal(argument, sources[<int>columns.bad_field].item(columns.bad_row), status)
    if status == TW_FULL:
        error = too_many_symbols()
    elif columns.bad_field == TW_FIELD_RECEIPT:
        error = type(error)(
            f"{str(error).removeprefix('receipt_ns=')}; receipt_ns is integer nanoseconds and "
            "receipt_time is float seconds")
    return in_row(error, columns.bad_row)


cdef object too_many_symbols():
    return ValueError(
        "the arbiter holds max_symbols names of symbols, streams, channels and sessions; "
        "raise max_symbols, or call reset() between trading days")

"""The lines that a frame archive has besides those of any recording."""

HEADER = b"# tickweave frames "
VERSION = 2
# From version 2, a file that lacks the first of these lines ends before its day does.
END_OF_DAY = b"# end of day\n"
UNWRITTEN = b"# unwritten\n"
# A frame that is not JSON is wrapped in an object, which begins in one of these ways.
WRAPPERS = b'{"text":', b'{"base64":'

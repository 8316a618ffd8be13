"""Tables of books and bars from files, their picture, and their export."""

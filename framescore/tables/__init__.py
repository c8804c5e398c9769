"""Tables, read one way: bytes to text, text to cells, cells to a clock and channels."""

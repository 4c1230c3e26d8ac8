"""The CuPy backend. Rows, and arrays with an entry per row, stay on the device; parameters visit it."""

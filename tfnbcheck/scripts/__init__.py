"""`tfnbcheck run`, and what happens inside the Python programs that it or a kernel starts."""

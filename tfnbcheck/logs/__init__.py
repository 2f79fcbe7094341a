"""Text to records: TensorFlow's log formats, tracebacks, and the files that wrap them."""

"""A Report as text, HTML, Markdown and widgets. Log text is data: each view escapes it."""

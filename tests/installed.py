"""Installed packages that fail as real ones do. A message counts only if it comes out of a package."""

PROTOBUF_ERROR = "raise TypeError('Descriptors cannot be created directly.')"


def install(folder, name, source):
    """Returns the line that puts it within a kernel's reach."""
    site = folder / "site-packages"
    site.mkdir(exist_ok=True)
    (site / f"{name}.py").write_text(source)
    return f"__import__('sys').path.append({str(site)!r}); __import__('importlib').invalidate_caches()"


def failing_import(folder, source=PROTOBUF_ERROR, name="tensorflow_extra"):
    """Code that imports a package which is built on TensorFlow, and has this source."""
    return f"{install(folder, name, source)}\nimport {name}"

"""The IPython side: the magic, the outputs, the panel, and the comm to JupyterLab."""

"""Takes in what native code and child processes write to descriptor 2. It knows nothing of IPython."""

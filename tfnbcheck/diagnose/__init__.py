"""Messages and facts to a Report. The same input gives the same answer in the kernel, the shell and the tests."""

"""A framework is a plug-in: where it is installed, what it needs, and how far it has come in this process."""

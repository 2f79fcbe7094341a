"""One topic a file: how a cause shows in a log, how it shows in the facts, what it means, and what mends it."""

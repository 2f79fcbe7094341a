"""The machine to facts. Nothing here changes this process: what has to be tried is tried in a child."""

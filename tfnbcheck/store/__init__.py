"""What is kept on disk: remembered fixes and crash records."""

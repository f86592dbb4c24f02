"""What maslov reads and writes on disk, whatever it holds."""

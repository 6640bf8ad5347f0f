"""Where work runs: devices, and the local and Ray executors."""

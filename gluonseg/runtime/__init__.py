"""Process start-up, resource limits, logging, progress bars, downloads and diagnostics."""

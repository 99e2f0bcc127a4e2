"""The audio logger: recording each source, deleting old files, and exporting any span."""

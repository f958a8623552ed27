"""The alert store: its file and tables, which flows it has counted, and the host context that it keeps."""

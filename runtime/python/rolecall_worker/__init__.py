"""The Python end of the bridge. These files are compiled into the binary, and never read from disk."""

"""Detection on a folder of labelled streams. See `__main__`."""

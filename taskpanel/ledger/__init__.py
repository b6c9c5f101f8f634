"""Tasks on disk: the model, the incremental reader, the locks and every write."""

"""The archive: facts kept as Parquet, so that they outlive the transcripts."""

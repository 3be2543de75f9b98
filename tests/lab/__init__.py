"""A small world for portcullis to run in, with no route out. Tests and the demo share it."""

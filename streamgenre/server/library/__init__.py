"""Uploaded tracks and their results: in a folder, or on AWS."""

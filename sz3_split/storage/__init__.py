"""Bytes at offsets in files and in memory, whatever they mean."""

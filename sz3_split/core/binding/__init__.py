"""Calls the compiled core through ctypes."""

"""Volumes as users have them. A source reads a box of values, and a target places one."""

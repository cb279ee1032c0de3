"""Runs a job on threads, processes or MPI ranks.

All three run the same `Member` loop and differ only in how messages travel.
"""

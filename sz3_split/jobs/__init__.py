"""The commands. Each is plain sequential code that hands its heavy steps to an executor."""

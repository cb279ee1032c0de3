"""The commands. Each is plain sequential code: a short list of passes."""

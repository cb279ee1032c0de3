"""The steps that commands are made of. Each takes an executor through some tiles."""

"""What other libraries load to read our data."""

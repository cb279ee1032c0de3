"""What the user asks, checked and given one form. Nothing here runs a job."""

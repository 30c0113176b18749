"""The floor `without_photos`: what can be written for a procedure without seeing it."""

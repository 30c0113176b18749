"""What the procedures of a corpus share. Across two splits that is a leak: a model can recall it."""

"""Feature spaces, the judge, and metrics as pure functions of features."""

"""The speed benchmark: the time and memory that training steps, evaluation and starting a command take."""

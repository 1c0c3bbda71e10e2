"""Does a device compute correctly, can it hold a run, and how long will an experiment take on it?"""

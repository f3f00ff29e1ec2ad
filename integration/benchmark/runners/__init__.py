"""The programs that are timed. `measure.py` describes what they read and print."""

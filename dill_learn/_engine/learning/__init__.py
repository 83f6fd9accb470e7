"""The steps of learning, a file for each. `Call.learn`, in `calls.py`, takes them in turn."""

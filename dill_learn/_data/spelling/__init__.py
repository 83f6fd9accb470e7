"""Numbers and times as people write them. Files, frames and single rows all use this code."""

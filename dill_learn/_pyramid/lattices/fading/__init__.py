"""A pyramid that forgets: `forgetting=` as a half-life in rows, or "auto"."""

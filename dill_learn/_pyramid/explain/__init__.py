"""Why a pyramid gave an answer: each column's contribution, and the cells behind it."""

"""The formula of a prediction, as a graph of typed nodes. `base` has the contract."""

"""How much each column moved each prediction, read from the cells that predicting reads."""

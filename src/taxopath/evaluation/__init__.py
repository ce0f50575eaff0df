"""How good answers are: the measures, and a model's figures on labelled rows."""

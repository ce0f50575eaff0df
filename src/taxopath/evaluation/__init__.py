"""How good answers are: the measures, a model's figures on labelled rows, and the report on them."""

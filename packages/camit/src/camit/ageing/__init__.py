"""How classifiers age, how classes drift, and a model that is kept current."""

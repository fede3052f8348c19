"""The list of stages, and what follows from it: the settings file, opening a data set, `build`."""

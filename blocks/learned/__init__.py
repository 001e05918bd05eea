"""Controllers that are trained before they run. Each keeps its training and its kernel in one folder."""

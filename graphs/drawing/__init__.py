"""From a graph to a figure: what to show, its notation, where it goes, how wires run, and the files."""

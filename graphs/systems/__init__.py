"""The ready-made systems. Each is an ordinary graph, made of wiring alone."""

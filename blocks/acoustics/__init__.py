"""The blocks of the acoustic side: paths, microphones and loudspeakers."""

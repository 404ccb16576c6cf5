"""How the sites agree to turn a row into a model's inputs."""

"""What every run does before and after training, whichever method and engine it uses."""

"""What builds the manual. Nothing here is part of the package."""

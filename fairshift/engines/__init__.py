"""The ways to reach the sites: in this process, through a Flower simulation, or deployed."""

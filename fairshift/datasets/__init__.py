"""Reading tables and images, forming sites, and agreeing on one encoding."""

"""What runs beside a site's rows."""

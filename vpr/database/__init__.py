"""The rolling geotagged places."""

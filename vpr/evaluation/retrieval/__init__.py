"""Single images against a database: splits, search and recall."""

"""Result files and HTML pages."""

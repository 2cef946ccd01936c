"""The default method: three models of how the rules relate to the classes, weighed by their evidence."""

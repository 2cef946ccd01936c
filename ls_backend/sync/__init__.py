"""Keep the model and the task queue in step with a project."""

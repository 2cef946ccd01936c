"""Talk to Label Studio: its SDK, task queries, task data, labeling config and project settings."""

"""What ties answers to their rows, and a saved model to its rules, when a job goes on."""

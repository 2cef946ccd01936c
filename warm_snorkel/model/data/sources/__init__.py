"""Tell from its source whether the code behind a saved model was edited."""

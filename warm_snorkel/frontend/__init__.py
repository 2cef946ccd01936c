"""What any annotation front end needs: the task, its settings and features, and how a row is shown."""

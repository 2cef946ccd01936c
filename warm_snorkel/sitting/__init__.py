"""One sitting of an expert, in any front end: its questions and answers, and how a row is shown."""

"""The rules as written: a weighted vote, fitted to how the rules overlap."""

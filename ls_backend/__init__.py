"""The `warm-studio` commands, the demo and the label-studio-ml class. They import `server`, `sync`, `api`."""

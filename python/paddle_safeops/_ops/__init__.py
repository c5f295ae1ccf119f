"""The public ops. Each function chooses between the eager bindings and a registered op."""

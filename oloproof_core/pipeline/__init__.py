"""A run from beginning to end. The command, the SDK and the flow all go through here."""

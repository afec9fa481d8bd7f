class UserError(Exception):
    """A mistake that the user can mend. Its one line names the file, the fault and the remedy."""

"""From labelled pictures to a bank."""

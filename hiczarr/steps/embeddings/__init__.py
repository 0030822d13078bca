"""The methods of `embed`, and what they share."""

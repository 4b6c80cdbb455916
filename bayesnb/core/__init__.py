"""Tables, labels, errors and limits: what every layer shares."""

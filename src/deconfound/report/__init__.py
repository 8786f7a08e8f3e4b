"""Tables, figures and the HTML page, from a result folder alone."""

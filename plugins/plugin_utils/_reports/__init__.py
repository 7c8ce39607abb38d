"""Tables, results and the audit's report."""

"""Turn an observed node and the settings into steps and findings."""

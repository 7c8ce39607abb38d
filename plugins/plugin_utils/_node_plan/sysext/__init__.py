"""Judge and plan a node whose driver and toolkit are systemd system extensions."""

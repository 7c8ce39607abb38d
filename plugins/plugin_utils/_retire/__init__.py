"""`retire`: what is ours on a host and on its Node."""

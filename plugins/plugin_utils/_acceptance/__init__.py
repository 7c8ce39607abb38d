"""The levels of `verify` after its test pod: DCGM's diagnostics, and an NCCL all-reduce."""

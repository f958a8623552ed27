"""Acting on alerts: the rules that silence and block, block lists, and the receivers that are told."""

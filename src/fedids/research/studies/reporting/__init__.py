"""A study's report, made from what study.json holds."""

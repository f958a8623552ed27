"""From a study's finished cells to its result: estimates over the runs, rankings and tests."""

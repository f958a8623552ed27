"""fedids as a scikit-learn classifier."""

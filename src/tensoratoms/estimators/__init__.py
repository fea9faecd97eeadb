"""The scikit-learn face of the online loop."""

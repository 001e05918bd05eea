"""Controllers made of boosted trees, and other scikit-learn regressors in their place."""

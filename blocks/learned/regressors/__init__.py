"""The room paper's controllers: boosted trees, and other scikit-learn regressors in their place."""

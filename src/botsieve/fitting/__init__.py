"""scikit-learn and XGBoost in, plain arrays out."""

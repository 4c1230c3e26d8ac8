"""The `scale_free` learner: a scaler and a linear model that are updated together, row by row."""

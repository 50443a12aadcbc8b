"""One site's pipeline, from labelled flows to a model file."""

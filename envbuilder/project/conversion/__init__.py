"""Turn what a dependency file asks for into an environment of the manifest."""

"""TensorFlow, with the Keras that runs on it."""

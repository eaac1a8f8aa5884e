"""The public calls, one for each command. Each imports TensorFlow only once it needs it."""

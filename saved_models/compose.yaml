# Serves the newest version in ./tfbach. TF Serving has no authentication, so it is kept to loopback.
services:
  tfbach:
    image: tensorflow/serving:2.20.0
    command:
      - --model_config_file=/models/models.config
      # A request is a batch already, and the inputs of `classify` differ in their first dimension.
      - --enable_batching=false
      # The default of 30 s is too short for the largest image or region on a small CPU.
      - --rest_api_timeout_in_ms=600000
    ports:
      - 127.0.0.1:8501:8501
    volumes:
      - ./:/models:ro

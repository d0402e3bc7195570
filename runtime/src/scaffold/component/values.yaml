# A Component's `spec` is laid over these.
image: nginx:stable
port: 80
replicas: 1

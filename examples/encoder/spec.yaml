# DDPG with the encoder in ray_encoder.py. From this directory:
#   wayout train spec.yaml --out runs/rays
#   wayout export runs/rays --onnx rays.onnx --allow-import ray_encoder
base: evacuation
task:
  ray_count: 12
algorithm:
  encoder: ray_encoder:RayEncoder

# Whole networks. The first run downloads ResNet-50's weights (100 MB) and builds for minutes.
#
#     hexrig bench configs/networks.yaml --json networks.json
#     hexrig bench configs/networks.yaml -k int8 -d phone -t hexagon,arm --power nominal,turbo

cases:
  - workload: resnet50 seed=123 precision=int8
    targets: [hexagon, host]

  - workload: resnet50 seed=123 precision=float32
    targets: host

  # An ONNX model is a workload too. Its paths start from this file's folder.
  # - workload: ../models/mnist.onnx
  #   params: {images: ../data/t10k-images-idx3-ubyte.gz, labels: ../data/t10k-labels-idx1-ubyte.gz}

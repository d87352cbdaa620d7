# The shipped operators, on the layers of common networks and on some awkward shapes.
#
#     hexrig bench configs/operators.yaml --json operators.json
#     hexrig bench configs/operators.yaml -k depthwise -t hexagon,host

targets: [hexagon]

cases:
  # im2col
  - im2col channels=8 width=16 height=16 batch=1 stride=1 pad_width=1 pad_height=1 filter_width=3 filter_height=3
  - im2col channels=32 width=7 height=7 batch=1 stride=1 pad_width=1 pad_height=1 filter_width=3 filter_height=3
  - im2col channels=32 width=7 height=7 batch=4 stride=2 pad_width=2 pad_height=2 filter_width=5 filter_height=5
  - im2col channels=3 width=224 height=224 batch=1 stride=2 pad_width=3 pad_height=3 filter_width=7 filter_height=7
  - im2col channels=64 width=56 height=56 batch=1 stride=1 pad_width=1 pad_height=1 filter_width=3 filter_height=3
  - im2col channels=128 width=28 height=28 batch=1 stride=1 pad_width=1 pad_height=1 filter_width=3 filter_height=3
  - im2col channels=256 width=14 height=14 batch=1 stride=2 pad_width=1 pad_height=1 filter_width=3 filter_height=3

  # ResNet-50's convolutions
  - conv channels=3 width=224 height=224 out_channels=64 filter=7 stride=2 pad=3
  - conv channels=64 width=56 height=56 out_channels=64 filter=1 stride=1 pad=0
  - conv channels=64 width=56 height=56 out_channels=64 filter=3 stride=1 pad=1
  - conv channels=64 width=56 height=56 out_channels=256 filter=1 stride=1 pad=0
  - conv channels=256 width=56 height=56 out_channels=64 filter=1 stride=1 pad=0
  - conv channels=256 width=56 height=56 out_channels=128 filter=1 stride=1 pad=0
  - conv channels=128 width=56 height=56 out_channels=128 filter=3 stride=2 pad=1
  - conv channels=128 width=28 height=28 out_channels=512 filter=1 stride=1 pad=0
  - conv channels=256 width=56 height=56 out_channels=512 filter=1 stride=2 pad=0
  - conv channels=512 width=28 height=28 out_channels=128 filter=1 stride=1 pad=0
  - conv channels=128 width=28 height=28 out_channels=128 filter=3 stride=1 pad=1
  - conv channels=512 width=28 height=28 out_channels=256 filter=1 stride=1 pad=0
  - conv channels=256 width=28 height=28 out_channels=256 filter=3 stride=2 pad=1
  - conv channels=256 width=14 height=14 out_channels=1024 filter=1 stride=1 pad=0
  - conv channels=512 width=28 height=28 out_channels=1024 filter=1 stride=2 pad=0
  - conv channels=1024 width=14 height=14 out_channels=256 filter=1 stride=1 pad=0
  - conv channels=256 width=14 height=14 out_channels=256 filter=3 stride=1 pad=1
  - conv channels=1024 width=14 height=14 out_channels=512 filter=1 stride=1 pad=0
  - conv channels=512 width=14 height=14 out_channels=512 filter=3 stride=2 pad=1
  - conv channels=512 width=7 height=7 out_channels=2048 filter=1 stride=1 pad=0
  - conv channels=1024 width=14 height=14 out_channels=2048 filter=1 stride=2 pad=0
  - conv channels=2048 width=7 height=7 out_channels=512 filter=1 stride=1 pad=0
  - conv channels=512 width=7 height=7 out_channels=512 filter=3 stride=1 pad=1

  # ResNet-50's classifier, MobileNet's pointwise layers and a square product
  - matmul rows=1 depth=2048 columns=1000
  - matmul rows=12544 depth=27 columns=16
  - matmul rows=3136 depth=32 columns=32
  - matmul rows=784 depth=64 columns=64
  - matmul rows=196 depth=128 columns=128
  - matmul rows=512 depth=512 columns=512

  # MobileNetV2's depthwise layers
  - depthwise channels=32 width=112 height=112 filter=3 stride=1 pad=1
  - depthwise channels=144 width=56 height=56 filter=3 stride=2 pad=1
  - depthwise channels=384 width=14 height=14 filter=3 stride=1 pad=1

  # The rest of ResNet-50
  - add channels=256 width=56 height=56
  - add channels=512 width=28 height=28
  - add channels=1024 width=14 height=14
  - add channels=2048 width=7 height=7
  - max_pool channels=64 width=112 height=112 filter=3 stride=2 pad=1
  - average_pool channels=2048 width=7 height=7 filter=7 stride=1 pad=0
  - softmax classes=1000

  # Channels that fill no vector, odd maps and larger filters
  - im2col channels=160 width=33 height=33 batch=1 stride=1 pad_width=1 pad_height=1 filter_width=3 filter_height=3
  - im2col channels=48 width=45 height=45 batch=1 stride=1 pad_width=2 pad_height=2 filter_width=5 filter_height=5
  - conv channels=48 width=45 height=45 out_channels=48 filter=5 stride=1 pad=2
  - conv channels=160 width=10 height=10 out_channels=160 filter=3 stride=1 pad=1
  - depthwise channels=48 width=45 height=45 filter=3 stride=1 pad=1
  - depthwise channels=160 width=33 height=33 filter=5 stride=1 pad=2
  - add channels=48 width=45 height=45
  - max_pool channels=48 width=45 height=45 filter=3 stride=2 pad=1
  - average_pool channels=160 width=33 height=33 filter=3 stride=1 pad=1

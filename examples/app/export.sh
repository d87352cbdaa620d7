#!/bin/sh
# Exports the filter and the network to the folder `dsp`. The argument is linux-dsp or android-dsp.
set -e
here=$(dirname "$0")
python "$here/make_model.py"
hexrig build "$here/smooth.py" output=128x32 -t "$1" --name smooth --output dsp
hexrig build stripes.onnx image=stripes.npy -t "$1" --name stripes --output dsp

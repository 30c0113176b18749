# A short labeled-ratio study on a synthetic kitchen. It downloads nothing.
defaults: [labeled_ratio, _self_]
corpus: synthetic:600
model: retattn
variant: half
size: tiny
epochs: 9
lr: 0.005
baseline: null
space:
  labeled_ratio: [1/8, 1]

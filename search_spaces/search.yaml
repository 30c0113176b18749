lr: {low: 0.0001, high: 0.01, log: true}
dropout: {low: 0.0, high: 0.6}
weight_decay: {low: 0.001, high: 1.0, log: true}
label_smoothing: {low: 0.0, high: 0.2}
infill: [0, 1]

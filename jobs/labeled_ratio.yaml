# How many trees are enough? Nishimura et al., Figure 5.
defaults: [/search_spaces/labeled_ratio@space, _self_]
job: study
decoding: beam
model: images2seq
variant: full
baseline: original

# Which Gumbel temperature? Nishimura et al., Figure 6.
defaults: [/search_spaces/temperature@space, _self_]
job: study
decoding: beam
model: images2seq
variant: full

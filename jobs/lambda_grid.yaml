# Which loss weights? Nishimura et al., Table 7. prune=true stops the weak settings early.
defaults: [/search_spaces/lambda_grid@space, _self_]
job: study
decoding: beam
model: images2seq
variant: full

# What does the tree add to each generator? Nishimura et al., Tables 4, 6 and 8.
defaults: [/search_spaces/ablation@space, _self_]
job: study
decoding: beam

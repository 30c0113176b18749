# Optuna's TPE proposes settings, and the pruner stops the weak ones early.
defaults: [/search_spaces/search@space, _self_]
job: study
decoding: beam
model: images2seq
variant: full
trials: 20
prune: true

# Optuna's TPE proposes settings, and the pruner stops the weak ones early.
defaults: [/search_spaces/search@space, _self_]
job: study
decoding: beam
trials: 20
prune: true

# Does hiding photos in training help? Chandu et al., Tables 2 to 4.
defaults: [/search_spaces/infill_schedule@space, _self_]
job: study
decoding: beam
model: xe
hide_step: each

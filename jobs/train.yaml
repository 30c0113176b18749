# Train one model, and score it beside the floors. With a `space`, this is a study.
{}

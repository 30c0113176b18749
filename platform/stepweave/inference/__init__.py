"""Using a trained model: on a few photos, on a whole corpus, and as an exported folder."""

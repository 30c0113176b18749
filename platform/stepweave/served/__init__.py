"""Models behind an OpenAI-compatible server: asking them, and keeping what they answer."""

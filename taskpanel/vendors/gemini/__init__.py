"""All that we know of Gemini CLI's files."""

"""Methods that use the joint space of a vision-language model or a sentence encoder."""

"""Features that are learnt from the target, for many categories and for text; and calendar parts that it rules out."""

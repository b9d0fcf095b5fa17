"""Classifies the posts of a watch with the model: relevance, sentiment and labels."""
